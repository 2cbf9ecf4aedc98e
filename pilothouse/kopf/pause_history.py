"""Remembers pauses that have ended, so that paused time does not count against kopf's timeouts."""

import time
from collections.abc import Sequence
from dataclasses import replace

from pilothouse.kube.kind import Key
from pilothouse.reports.pauses import PauseScope

_REMEMBERED = 400


class PauseHistory:
    def __init__(self) -> None:
        # The values are the times at which they began.
        self._in_force: dict[PauseScope, float] = {}
        # An ended pause has its end time in `expires_at`. kopf's thread reads this list, so it is
        # replaced and never edited.
        self._ended: list[PauseScope] = []

    def update(self, pauses: Sequence[PauseScope]) -> None:
        """Update the history. Some of `pauses` may have ended before the controller started."""
        now, before = time.time(), self._in_force
        began = {pause.id: since for pause, since in before.items()}
        in_force = {
            pause: began.get(pause.id) or min(pause.since or now, now)
            for pause in pauses
            if not pause.has_expired(now)
        }
        ended = [pause for pause in pauses if pause.since and pause.has_expired(now)]
        lifted = (pause for pause in before if pause not in in_force)
        ended += [replace(pause, since=before[pause], expires_at=now) for pause in lifted]
        if ended:
            # If a pause is listed twice, keep the later end, which is when it stopped holding here.
            by_end = sorted([*self._ended, *ended], key=lambda pause: pause.expires_at or 0)
            distinct = {(pause.id, pause.since): pause for pause in by_end}
            self._ended = list(distinct.values())[-_REMEMBERED:]
        self._in_force = in_force  # This comes last, so that kopf's thread misses no pause.

    def seconds_paused(self, key: Key, start: float) -> float:
        """Return how many seconds after `start` the object spent under pauses that have ended."""
        total = 0.0
        # A run may start as soon as a pause has expired, which can be before the next update.
        expired = [
            replace(p, since=since) for p, since in self._in_force.items() if p.has_expired()
        ]
        own = (p for p in (*expired, *self._ended) if p.covers(*key, at=p.since or 0))
        for since, until in sorted((pause.since or 0, pause.expires_at or 0) for pause in own):
            total, start = total + max(until - max(since, start), 0), max(start, until)
        return total
