"""Checks for records that were lost."""

from collections.abc import Iterator
from datetime import timedelta

from controllers_app.fleet.gaps import gaps
from controllers_app.fleet.status import Fleet
from controllers_app.models import Manager
from dashboard.checks.problem import Problem
from pilothouse.reports.grouping import group_by

OPEN_FOR = timedelta(hours=1)  # How long the finding stays open after the last loss.
_FIXES = {
    "dropped": "Check Redis, the Celery workers and the database. If all were up, have the source "
    "with the most dropped records log less or run less often, or add workers.",
    "set aside": "The Celery worker's log says why storing failed. Check that the managers and the "
    "workers run the same version of Pilothouse.",
    "unsent": "Find out why the manager ended, such as a memory limit or a lost node. If it was "
    "stopped, check Redis, the Celery workers and the database.",
}


def history_gaps(fleet: Fleet) -> Iterator[Problem]:
    """Report each cause of an operator's recent gaps."""
    managers = Manager.objects.filter(operator__retired_at=None)
    found = gaps(managers, fleet.now - OPEN_FOR, fleet.now)
    for (operator, cause), alike in group_by(found, lambda gap: (gap.operator, gap.cause)).items():
        latest = alike[0]
        more = f" This is the latest of {len(alike)} such gaps." if len(alike) > 1 else ""
        yield Problem(
            code="history-gap",
            severity="warning",
            operator=operator,
            cause=[cause],
            title="History gap",
            message=latest.message + more,
            fix=_FIXES[cause],
            since=min(gap.start for gap in alike),
            controllers=list(operator.controllers.filter(key__in=latest.controllers)),
        )
