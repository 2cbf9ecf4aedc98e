"""Tells a receiver that the database cannot be used. A finding cannot, as findings are rows."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from kombu import Connection

from core_app.pages.formats import exact
from dashboard.collection.broker import connection_settings
from dashboard.notifications.delivering import retry_wait
from dashboard.notifications.messages import Line, Message
from dashboard.notifications.receivers import Receiver

ANNOUNCE_AFTER = timedelta(minutes=1)


class Outage(NamedTuple):
    since: datetime
    cause: str


class DatabaseAlarm:
    """Announces a database outage and its end.

    Redis holds the last announced state, so that only one of the workers announces a change.
    """

    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._is_down: bool | None = None  # The database's state as this worker last saw it.
        self._is_shared = True  # False if that state could not be stored in Redis.
        self._unsent: Message | None = None
        self._failures = 0
        self._retry_at: datetime | None = None

    def has_work(self, is_down: bool, now: datetime) -> bool:
        return is_down != self._is_down or not self._is_shared or self._may_send(now)

    def announce(self, outage: Outage | None, now: datetime) -> str:
        """Send the message that is due, if any. Return the reason if sending fails, or else ""."""
        is_down, is_redis_current = outage is not None, self._is_shared
        said_down = self._swap_in_redis(is_down)
        if is_down != self._is_down:
            if said_down is None or not is_redis_current:
                said_down = bool(self._is_down)
            self._unsent = self._message(outage) if is_down != said_down else None
            self._is_down = is_down
        if not (self._unsent and self._may_send(now)):
            return ""
        if error := self._receiver.send(self._unsent):
            self._failures += 1
            self._retry_at = now + retry_wait(self._failures)
        else:
            self._unsent, self._failures, self._retry_at = None, 0, None
        return error

    def _may_send(self, now: datetime) -> bool:
        return self._unsent is not None and (not self._retry_at or self._retry_at <= now)

    def _swap_in_redis(self, is_down: bool) -> bool | None:
        """Store the new state, and return the old one, or None if Redis does not know it."""
        url, options = connection_settings(settings.REDIS_URL)
        key = f"pilothouse.database-down.{self._receiver.digest}"
        try:
            with Connection(url, transport_options=options | {"max_retries": 0}) as connection:
                channel: Any = connection.default_channel  # The type stubs lack its client.
                before = channel.client.getset(key, int(is_down))
        except Exception:  # kombu, redis and sockets raise unrelated exception types.
            self._is_shared = False
            return None
        self._is_shared = True
        return None if before is None else bool(int(before))

    def _message(self, outage: Outage | None) -> Message | None:
        incident = "pilothouse-database"
        if outage:
            lines = [
                Line(f"Cause: {outage.cause}"),
                Line(f"Since {exact(outage.since)}."),
                Line("Until it works again, no other problem can be stored or announced."),
            ]
            return Message("Error: Pilothouse cannot use its database", lines, "failure", incident)
        if self._receiver.kind == "open-only":
            return None
        lines = [Line("Problems are stored and announced again.")]
        return Message(
            "Resolved: Pilothouse can use its database again", lines, "success", incident
        )
