"""Checks that notifications reach their receivers."""

from collections.abc import Iterator

from controllers_app.fleet.status import Fleet
from dashboard.checks.problem import Problem
from dashboard.notifications.models import ReceiverStatus


def failing_receivers(fleet: Fleet) -> Iterator[Problem]:
    """Report each receiver for which a delivery and its first retry have both failed."""
    for receiver in ReceiverStatus.objects.in_use().filter(failures__gte=2):
        yield Problem(
            code="notification-failing",
            severity="warning",
            cause=[receiver.pk],
            title=f"Failed notifications to {receiver}",
            message=f"Messages do not reach {receiver}. {receiver.last_error}",
            fix=f"Check the service, and URL {receiver.position} in PILOTHOUSE_NOTIFY. "
            "`pilothouse notify --test` tries it. Messages wait, and are sent once it works.",
            link=receiver.get_absolute_url(),
            since=receiver.failing_since,
        )
