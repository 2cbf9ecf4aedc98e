"""Decides whether a manager may reconcile right now, and if not, what it waits for."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from pilothouse.controller.activity import Blocker, BlockReason
from pilothouse.reports.pauses import PAUSES_TRUSTED_FOR
from pilothouse.reports.snapshot import ClusterStatus
from pilothouse.runtime.election import Election
from pilothouse.runtime.lifespans import Lifespans


@dataclass(eq=False)
class ManagerState:
    cluster: ClusterStatus
    lifespans: Lifespans
    election: Election | None
    awaits_pauses: bool
    clock: Callable[[], float] = time.monotonic

    def __post_init__(self) -> None:
        self.prepared = asyncio.Event()
        self.stopping = asyncio.Event()
        self.is_cluster_known = True  # False while the dashboard cannot tell which cluster this is.
        self.leading_since = time.time()
        self._pauses_known = not self.awaits_pauses
        self._pauses_read_at = self.clock()
        self._takeovers = 0

    def blocker(self) -> Blocker | None:
        """Return why no run may start. If the manager does not lead, runs are cancelled too."""
        self._reread_pauses_on_takeover()
        is_standby = bool(self.election and not self.election.is_leader())
        if self.stopping.is_set():
            return Blocker(BlockReason.STOPPING, cancels_runs=is_standby)
        if not self.prepared.is_set():
            detail = self.cluster["detail"] or self.lifespans.detail
            return Blocker(BlockReason.PREPARING, detail, cancels_runs=is_standby)
        if self.election and is_standby:
            return Blocker(BlockReason.STANDBY, self.election.detail, cancels_runs=True)
        if not self.is_cluster_known:
            detail = self.cluster["detail"] or "Asking the cluster which one it is"
            return Blocker(BlockReason.PREPARING, detail)
        return None if self._pauses_known else Blocker(BlockReason.PAUSES_UNKNOWN)

    def note_pauses_read(self, is_cluster_known: bool) -> bool:
        """Note that the pauses are up to date, and return whether runs may now start or stop."""
        has_changed = not self._pauses_known or is_cluster_known != self.is_cluster_known
        self._pauses_known, self.is_cluster_known = True, is_cluster_known
        self._pauses_read_at = self.clock()
        return has_changed

    def _reread_pauses_on_takeover(self) -> None:
        """After a takeover, wait for the pauses to be read again if one may have been missed.

        The dashboard confirms a pause without waiting for a manager that has lost the Lease, or
        that has not read the pauses for a long time.
        """
        if self.election and self.election.takeovers > self._takeovers:
            self._takeovers, self.leading_since = self.election.takeovers, time.time()
            is_old = self.clock() - self._pauses_read_at > PAUSES_TRUSTED_FOR
            if self.awaits_pauses and (self._takeovers > 1 or is_old):
                self._pauses_known = False
