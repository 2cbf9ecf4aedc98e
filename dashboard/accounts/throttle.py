"""Limits on wrong passwords."""

from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from dashboard.models import SignInFailure

WINDOW = timedelta(minutes=15)
# The tightest limit is on the pair, so that one stranger cannot lock a user out everywhere.
PER_USER_AND_ADDRESS = 5
PER_USER = 25
PER_ADDRESS = 50


def begin_attempt(username: str, address: str) -> timedelta | None:
    """Count an attempt as failed until `forgive` is called; or refuse it, with the time to wait.

    It is written before it is counted, so that attempts made at once cannot all slip under.
    """
    if wait := _wait(username, address):
        return wait
    attempt = SignInFailure.objects.create(username=username, address=address)
    if wait := _wait(username, address, besides=attempt.pk):
        attempt.delete()
    return wait


def forgive(username: str, address: str) -> None:
    SignInFailure.objects.filter(username=username, address=address).delete()


def _wait(username: str, address: str, besides: int = 0) -> timedelta | None:
    start = timezone.now() - WINDOW
    recent = SignInFailure.objects.filter(at__gt=start).exclude(pk=besides).order_by("-at")
    limits = (
        (Q(username=username, address=address), PER_USER_AND_ADDRESS),
        (Q(username=username), PER_USER),
        (Q(address=address), PER_ADDRESS),
    )
    # The wait ends when the failure that reached a limit leaves the window.
    reached = (row for whose, limit in limits for row in recent.filter(whose)[limit - 1 : limit])
    return max((failure.at - start for failure in reached), default=None)
