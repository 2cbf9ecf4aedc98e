"""Whether a manager may reconcile just now, and if not, what it waits for."""

import asyncio
import time
from dataclasses import dataclass

from pilothouse.controller.activity import Hold, HoldReason
from pilothouse.reports.pauses import PAUSES_TRUSTED_FOR
from pilothouse.reports.snapshot import ClusterStatus
from pilothouse.runtime.election import Election
from pilothouse.runtime.lifespans import Lifespans


@dataclass(eq=False)
class Clearance:
    cluster: ClusterStatus
    lifespans: Lifespans
    election: Election | None
    awaits_pauses: bool

    def __post_init__(self) -> None:
        self.prepared = asyncio.Event()
        self.stopping = asyncio.Event()
        self.is_placed = True  # false while the dashboard does not know which cluster this is
        self.leading_since = time.time()
        self._pauses_known = not self.awaits_pauses
        self._pauses_read_at = time.monotonic()
        self._takeovers = 0

    def hold(self) -> Hold | None:
        self._reread_pauses_on_takeover()
        if self.stopping.is_set():
            return Hold(HoldReason.STOPPING)
        if not self.prepared.is_set():
            return Hold(HoldReason.PREPARING, self.cluster["detail"] or self.lifespans.detail)
        if self.election and not self.election.is_leader():
            return Hold(HoldReason.STANDBY, self.election.detail)
        if not self.is_placed:
            detail = self.cluster["detail"] or "Asking the cluster which one it is"
            return Hold(HoldReason.PREPARING, detail)
        return None if self._pauses_known else Hold(HoldReason.PAUSES_UNKNOWN)

    def note_pauses_read(self, is_placed: bool) -> bool:
        """Returns whether the hold may have changed."""
        is_news = not self._pauses_known or is_placed != self.is_placed
        self._pauses_known, self.is_placed = True, is_placed
        self._pauses_read_at = time.monotonic()
        return is_news

    def _reread_pauses_on_takeover(self) -> None:
        """A manager that led before, or has not read the pauses for long, may have missed one.

        The dashboard confirms a pause without waiting for such a manager.
        """
        if self.election and self.election.takeovers > self._takeovers:
            self._takeovers, self.leading_since = self.election.takeovers, time.time()
            is_old = time.monotonic() - self._pauses_read_at > PAUSES_TRUSTED_FOR
            if self.awaits_pauses and (self._takeovers > 1 or is_old):
                self._pauses_known = False
