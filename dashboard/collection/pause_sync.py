"""Passes pauses and reconcile requests from the database to a manager, and writes its heartbeat.

None of this goes through Redis or Celery, so it works while they are down.
"""

import math
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from django.db import Error
from django.utils import timezone

from controllers_app.actions import expire_pauses
from controllers_app.fleet import registration
from controllers_app.fleet.health import SILENT_AFTER
from controllers_app.models import AuditEntry, Manager, Operator, Pause, ReconcileRequest
from core_app.outages import WrongSchema, is_disk_full
from core_app.times import from_epoch
from dashboard.collection.canary_sync import CanarySync
from dashboard.collection.pause_copy import PauseCopy
from dashboard.collection.shipper import Progress
from dashboard.database import schema
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.clusters import ClusterIdentity
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.snapshot import RunningKey
from pilothouse.reports.text import clip
from pilothouse.runtime import ManagerStopped, ManagerThread

HEARTBEAT_EVERY = 1
_RETIRE_EVERY = 60
_MAX_ENDED_PAUSES = 200
_CLUSTER_WAIT = 3  # How many seconds to wait for the cluster's uid before registering without it.
_NO_REVISION = -1  # Marks pauses that were read while the database could not be written.


class _Acknowledgement(NamedTuple):
    """The part of the heartbeat that is written as soon as it changes."""

    revision: int
    draining: dict[int, list[RunningKey]]
    leader: bool


class PauseSync:
    """Synchronizes one manager with its `Manager` row. Call `step` several times a second."""

    def __init__(
        self,
        thread: ManagerThread,
        progress: Callable[[], Progress],
        *,
        folder: DataFolder,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._thread, self._progress, self._clock = thread, progress, clock
        self._folder_id = folder.identity()
        self._copy = PauseCopy(folder, thread.operator)
        self._row = Manager.objects.filter(identity=thread.identity)
        self._canaries = CanarySync(thread, self._row, clock)
        # The cluster that the manager last registered on.
        self._cluster: ClusterIdentity | None = None
        self._pauses: list[PauseScope] = []
        self._ended: list[PauseScope] = []
        # The operator's revision when its pauses were last read, and when its requests were.
        self._pauses_read: int | None = None
        self._requests_read: int | None = None
        self._requests: list[ReconcileRequest] = []
        self._acknowledged = _Acknowledgement(0, {}, leader=False)
        self._blocked = False
        self._lease = ""
        self._written: _Acknowledgement | None = None
        self._written_at = -math.inf
        self._retire_at = math.inf

    def step(self) -> None:
        try:
            schema.require_current()
            # Read the revision first, so that the pauses are at least as new as the revision.
            revision = self._registered_revision()
        except Error as error:
            if isinstance(error, WrongSchema) or is_disk_full(error):
                self._apply_pauses_read_only()
            raise
        due = self._clock() - self._written_at >= HEARTBEAT_EVERY
        with suppress(ManagerStopped):
            try:
                self._apply_pauses(revision, due)
                if self._thread.leader:
                    self._pass_on_requests(revision)
                if due:
                    self._blocked = False
            except TimeoutError:
                self._blocked = True  # The manager is alive, but its event loop does not answer.
        self._acknowledged = self._acknowledged._replace(leader=self._thread.leader)
        self._lease = self._thread.lease or self._lease
        if due or self._acknowledged != self._written:
            self._write_heartbeat()
        self._do_housekeeping()
        self._answer_canaries()

    def is_cluster_known(self) -> bool:
        """Return whether the manager has reached its cluster and is registered on it."""
        return bool(self._cluster and self._cluster.has_answered)

    def sign_off(self) -> None:
        """Record that the manager has stopped cleanly."""
        schema.require_current()
        self._acknowledged = self._acknowledged._replace(draining={}, leader=False)
        self._write_heartbeat(Manager.Exit.CLEAN)

    def _registered_revision(self) -> int:
        """Return the operator's revision, after registering the manager if that is needed."""
        revision = self._row.values_list("operator__revision", flat=True).first()
        cluster = self._thread.cluster(0 if self._cluster else _CLUSTER_WAIT) or self._cluster
        if revision is None or cluster != self._cluster:
            return self._register(cluster, is_new=revision is None)
        return revision

    def _apply_pauses_read_only(self) -> None:
        """Give the manager its pauses while the database cannot be written.

        The manager can then neither register nor acknowledge a pause. If the pauses cannot be read
        either, a running manager keeps the pauses that it has, and a new manager keeps waiting.
        """
        if cluster := self._thread.cluster():
            with suppress(Error, sqlite3.Error, ManagerStopped, TimeoutError):
                stored = self._copy.pauses_without_writing(cluster)
                # The ids are negative, so that none is mistaken for a row's id.
                pauses = [each.for_manager(-number) for number, each in enumerate(stored, 1)]
                self._pauses_read = _NO_REVISION
                self._thread.set_pauses(pauses, is_cluster_known=cluster.has_answered)

    def _register(self, cluster: ClusterIdentity | None, *, is_new: bool) -> int:
        manager = registration.register(
            self._thread.operator,
            self._thread.identity,
            data_folder=self._folder_id,
            leader_elect=self._thread.options.leader_elect,
            cluster=cluster,
        )
        if is_new:
            # A starting manager has no runs, so it need not acknowledge the existing pauses. A
            # manager whose database was replaced may have runs under way, so it must.
            self._acknowledged = _Acknowledgement(
                manager.revision if self._pauses_read is None else 0, {}, False
            )
        self._cluster = cluster
        self._canaries.forget()
        self._pauses_read = self._requests_read = None
        return Operator.objects.get(pk=manager.operator_id).revision

    def _apply_pauses(self, revision: int, due: bool) -> None:
        """Give the manager its pauses.

        Each heartbeat repeats the call, to check that the manager's event loop still answers.
        """
        if revision != self._pauses_read:
            operator = self._row.select_related("operator").get().operator
            self._pauses = [pause.for_manager() for pause in self._copy.pauses(operator)]
            self._ended = _ended_pauses(operator)
        elif not (due or self._acknowledged.draining):
            return
        running = self._thread.set_pauses(
            [*self._ended, *self._pauses], is_cluster_known=self.is_cluster_known()
        )
        draining = {pause_id: runs for pause_id, runs in running.items() if runs}
        self._acknowledged = self._acknowledged._replace(revision=revision, draining=draining)
        self._pauses_read = revision

    def _answer_canaries(self) -> None:
        """Give the manager the answers that its canaries wait for.

        The pauses are applied first, so that a run which a canary withdraws is already paused.
        """
        with suppress(ManagerStopped, TimeoutError):
            if self.is_cluster_known() and (answers := self._canaries.store()):
                self._apply_pauses(self._registered_revision(), due=False)
                self._thread.answer_canaries(answers)

    def _pass_on_requests(self, revision: int) -> None:
        """Give the leader the waiting reconcile requests, and record its answers.

        The rows are deleted first, so that a request made after the run began is not dropped as a
        duplicate. A request lost in a crash does no harm: the next leader reconciles everything.
        """
        if revision != self._requests_read:
            ours = ReconcileRequest.objects.filter(
                controller__operator__in=self._row.values("operator")
            )
            if taken := list(ours.select_related("controller").order_by("id")):
                ours.filter(pk__lte=taken[-1].pk).delete()
            self._requests += taken
            self._requests_read = revision
        while self._requests:
            request = self._requests[0]
            scope = request.controller.name, request.namespace, request.name
            queued, detail = self._thread.reconcile_now(*scope)
            del self._requests[0]
            AuditEntry.objects.filter(pk=request.entry_id or 0).update(
                queued=queued, detail=clip(detail)
            )

    def _write_heartbeat(self, how_it_ended: str = "") -> None:
        acknowledged, progress = self._acknowledged, self._progress()
        self._row.update(
            last_seen=timezone.now(),
            exit=how_it_ended,
            leader=acknowledged.leader,
            lease=self._lease,
            revision=acknowledged.revision,
            draining={str(pause_id): runs for pause_id, runs in acknowledged.draining.items()},
            blocked=self._blocked,
            broker_error=progress.broker_error,
            records_pending=progress.pending,
            pending_since=_to_datetime(progress.pending_since),
            batches_made=progress.batches,
            records_dropped=progress.dropped.records,
            dropped_by=[[*source, count] for source, count in progress.dropped.by_source.items()],
            first_dropped_at=_to_datetime(progress.dropped.first_at),
            last_dropped_at=_to_datetime(progress.dropped.last_at),
        )
        if self._clock() - self._written_at > SILENT_AFTER.total_seconds():
            # After a database outage every peer looks dead, so give them time to report.
            self._retire_at = self._clock() + _RETIRE_EVERY
        self._written, self._written_at = acknowledged, self._clock()

    def _do_housekeeping(self) -> None:
        self._copy.retry_saving()
        if any(pause.has_expired() for pause in self._pauses):
            expire_pauses()
        if self._clock() >= self._retire_at:
            if self._acknowledged.leader:
                registration.retire_silent_peers(self._row.get())
            self._retire_at = self._clock() + _RETIRE_EVERY


def _ended_pauses(operator: Operator) -> list[PauseScope]:
    """Return recently ended pauses, so that kopf's timeouts can exclude the time spent paused."""
    ended = Pause.objects.of_operator(operator.name).exclude(ended_at=None).order_by("-ended_at")
    return [
        replace(pause.for_manager(), expires_at=min(pause.ended_at.timestamp(), time.time()))
        for pause in ended[:_MAX_ENDED_PAUSES]
        if pause.ended_at and pause.reaches(operator)
    ]


def _to_datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else from_epoch(seconds)
