"""Runs all the checks and stores their findings, in whichever process gets there first."""

import logging
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

from django.db import Error, transaction

from controllers_app.acknowledging import expire_acknowledgements
from controllers_app.fleet.status import Fleet
from controllers_app.models import CheckState
from core_app import scoping
from dashboard.checks import clusters, controllers, external, history, managers, webhooks
from dashboard.checks.failure_rates import failure_rates
from dashboard.checks.notifications import failing_receivers
from dashboard.checks.problem import Problem
from dashboard.checks.storing import store
from dashboard.database.schema import require_current

logger = logging.getLogger(__name__)

Check = Callable[[Fleet], Iterable[Problem]]
CHECKS: list[Check] = [
    managers.managers,
    managers.stopped_operators,
    clusters.ambiguous_clusters,
    controllers.waiting_controllers,
    controllers.pauses,
    controllers.conflicts,
    failure_rates,
    webhooks.failing_handlers,
    webhooks.unusable_certificates,
    webhooks.misconfigured_webhooks,
    webhooks.unchecked_webhooks,
    external.unobserved_kinds,
    external.failing_scrapes,
    history.history_gaps,
    failing_receivers,
]


def run_checks(unless_within: timedelta = timedelta(), now: datetime | None = None) -> None:
    """Update the findings, unless some process has done so within `unless_within`.

    Raise `django.db.Error` if the database cannot be read or written.
    """
    fleet, last = Fleet(now), CheckState.read().checked_at
    if last and abs(fleet.now - last) < unless_within:
        return
    require_current()
    with scoping.activate(scoping.AccessScope(lambda _: scoping.ALL_OPERATORS)):
        # The checks only read, and run before the transaction, so that they hold up no writer.
        problems = [problem for check in CHECKS for problem in _problems_of(check, fleet)]
        with transaction.atomic():
            CheckState.objects.get_or_create(pk=1)
            # If another process has stored its findings meanwhile, keep those. They may be newer.
            if CheckState.objects.filter(pk=1, checked_at=last).update(checked_at=fleet.now):
                store(problems, fleet)
        expire_acknowledgements(fleet.now)


def _problems_of(check: Check, fleet: Fleet) -> list[Problem]:
    """Run one check. If it crashes, return a problem that says so, and let the others run."""
    try:
        return list(check(fleet))
    except Error:
        raise
    except Exception as error:
        logger.exception("The check %s has crashed", check.__name__)
        crash = Problem(
            code="checks-crashing",
            severity="error",
            cause=[check.__name__],
            title="Crash in the dashboard's checks",
            message=f"The check {check.__name__} raised {type(error).__name__}, so findings may "
            "be missing. Operators are not affected.",
            fix="This is a bug in Pilothouse. The Celery worker's log has the traceback.",
        )
        return [crash]
