"""Sends notifications from one worker. Each receiver's messages go out on their own thread."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial

from django import db
from django.utils import timezone

from core_app.outages import WrongSchema, advice, is_outage
from dashboard.database.connections import limit_waits
from dashboard.database.schema import Schema, compare
from dashboard.notifications import comparing, delivering
from dashboard.notifications.database_alarm import ANNOUNCE_AFTER, DatabaseAlarm, Outage
from dashboard.notifications.models import FORGOTTEN_AFTER, ReceiverStatus
from dashboard.notifications.receivers import TIMEOUT, Configuration, Receiver

logger = logging.getLogger(__name__)

_MARK_EVERY = timedelta(seconds=10)


class Notifier:
    def __init__(
        self, configuration: Configuration, clock: Callable[[], datetime] = timezone.now
    ) -> None:
        self._receivers, self._severities = configuration
        self._clock = clock
        self._alarms = {receiver: DatabaseAlarm(receiver) for receiver in self._receivers}
        self._threads: dict[tuple[Receiver, str], threading.Thread] = {}
        self._marked_at: datetime | None = None
        self._outage: Outage | None = None

    def step(self) -> None:
        """Update each receiver's notices, and start the deliveries that are due."""
        if not self._receivers:
            return
        now = self._clock()
        try:
            schema = compare()
            if schema is Schema.BEHIND:
                raise WrongSchema("The database has yet to be migrated.")
            # Under a newer schema, the newer release's workers send the messages.
            if schema is Schema.CURRENT:
                self._notify(now)
            self._outage = None
        except db.Error as error:
            if is_outage(error):
                cause = str(error) if isinstance(error, WrongSchema) else advice(error)
                self._outage = Outage(self._outage.since if self._outage else now, cause)
            self._marked_at = None  # The next step must write, to prove that the outage is over.
            if not isinstance(error, WrongSchema):  # A wrong schema is normal during a first start.
                raise
        finally:
            self._announce_outage()

    def wait(self, seconds: float = TIMEOUT) -> None:
        """Wait until the deliveries that have started are over, or the time is up."""
        deadline = time.monotonic() + seconds
        for thread in list(self._threads.values()):
            thread.join(deadline - time.monotonic())

    def _notify(self, now: datetime) -> None:
        if not self._marked_at or now - self._marked_at >= _MARK_EVERY:
            self._mark_in_use(now)
        for receiver in self._receivers:
            status = ReceiverStatus.objects.filter(digest=receiver.digest).first()
            if status is None:  # After a restore from backup, `_mark_in_use` creates the row again.
                continue
            comparing.compare(status, self._severities, self._clock())
            if self._is_busy(receiver, "findings"):
                continue
            if claimed := delivering.claim(receiver, status, self._clock()):
                self._start(receiver, "findings", partial(self._deliver, receiver, claimed))

    def _mark_in_use(self, now: datetime) -> None:
        for receiver in self._receivers:
            seen = {"position": receiver.position, "service": receiver.service, "seen_at": now}
            ReceiverStatus.objects.update_or_create(
                digest=receiver.digest, defaults=seen, create_defaults=seen | {"held_until": now}
            )
        ReceiverStatus.objects.filter(seen_at__lt=now - FORGOTTEN_AFTER).delete()
        self._marked_at = now

    def _deliver(self, receiver: Receiver, claimed: delivering.Claim) -> None:
        error = receiver.send(claimed.message)
        _log_failure(receiver, error)
        limit_waits()
        # Keep trying to store the result. Without it, the message would be sent again.
        while True:
            try:
                return delivering.record(claimed, error, self._clock())
            except db.Error as failure:
                if not is_outage(failure):
                    raise
            finally:
                db.connection.close()
            time.sleep(1)

    def _announce_outage(self) -> None:
        now, outage = self._clock(), self._outage
        if outage and now - outage.since < ANNOUNCE_AFTER:
            return
        for receiver, alarm in self._alarms.items():
            if not self._is_busy(receiver, "alarm") and alarm.has_work(bool(outage), now):
                self._start(receiver, "alarm", partial(self._send_alarm, receiver, outage, now))

    def _send_alarm(self, receiver: Receiver, outage: Outage | None, now: datetime) -> None:
        _log_failure(receiver, self._alarms[receiver].announce(outage, now))

    def _is_busy(self, receiver: Receiver, job: str) -> bool:
        thread = self._threads.get((receiver, job))
        return thread is not None and thread.is_alive()

    def _start(self, receiver: Receiver, job: str, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name=f"{job} for {receiver}", daemon=True)
        thread.start()
        self._threads[receiver, job] = thread


def _log_failure(receiver: Receiver, error: str) -> None:
    if error:
        logger.warning("Could not notify %s, and will try again. %s", receiver, error)
