"""Limits wrong passwords. DRF's throttle counts them, in a cache that is kept in the database."""

import hashlib
import math
import time
import zlib
from datetime import timedelta

from django.core.cache import caches
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from rest_framework.throttling import SimpleRateThrottle

from pilothouse.reports.text import counted

WINDOW = timedelta(minutes=15)
# The lowest limit is for one user at one address, so that one attacker cannot lock a user out
# everywhere.
PER_USER_AND_ADDRESS = 5
PER_USER = 25
PER_ADDRESS = 50


class Limit(SimpleRateThrottle):
    """A limit on attempts for a user name, for an address, or for both together."""

    def __init__(self, attempts: int, username: str | None, address: str | None) -> None:
        self.num_requests, self.duration = attempts, int(WINDOW.total_seconds())
        self.rate = f"{attempts} in {WINDOW}"
        self.cache = caches["sign_in"]
        self.key = hashlib.sha256(ascii([username, address]).encode()).hexdigest()

    def get_cache_key(self, *_: object) -> str | None:
        return self.key


@transaction.atomic
def begin_attempt(username: str, address: str) -> timedelta | None:
    """Count an attempt as failed. If the password is right, `clear_failures` undoes that.

    If a limit has been reached, count nothing and return the time to wait.
    """
    _lock()
    limits = _limits(username, address)
    now = time.time()
    for limit in limits:
        limit.timer = lambda: now  # `clear_failures` finds the attempt by its time.
    reached = [limit for limit in limits if not limit.allow_request(None, None)]  # type: ignore[arg-type]
    if not reached:
        return None
    transaction.set_rollback(True)  # A refused attempt counts against no limit.
    return timedelta(seconds=max(limit.wait() or WINDOW.total_seconds() for limit in reached))


@transaction.atomic
def clear_failures(username: str, address: str) -> None:
    """Remove this user's failures at this address from all three counts."""
    _lock()
    cache = caches["sign_in"]
    pair, *wider = _limits(username, address)
    failures = cache.get(pair.key, [])
    cache.delete(pair.key)
    for limit in wider:
        others = [at for at in cache.get(limit.key, []) if at not in failures]
        cache.set(limit.key, others, limit.duration)


def too_many_attempts(wait: timedelta) -> ValidationError:
    minutes = counted(math.ceil(wait.total_seconds() / 60), "minute")
    return ValidationError(f"Too many failed attempts. Try again in {minutes}.")


def _limits(username: str, address: str) -> list[Limit]:
    return [
        Limit(PER_USER_AND_ADDRESS, username, address),
        Limit(PER_USER, username, None),
        Limit(PER_ADDRESS, None, address),
    ]


def _lock() -> None:
    """Serialize the counting. DRF alone would let concurrent attempts all pass the limit.

    On SQLite, the transaction already holds the only write lock.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [zlib.crc32(b"pilothouse sign-in")])
