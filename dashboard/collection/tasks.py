"""The Celery tasks that store what managers send."""

import logging
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from celery import current_task
from celery.exceptions import WorkerShutdown
from celery.worker.state import maybe_shutdown

from controllers_app.ingest.changes import insert_changes
from controllers_app.ingest.reconciles import insert_reconciles
from dashboard.celery import app
from dashboard.collection.batches import R, retry_outages, store_batch, store_health_batch
from dashboard.collection.retention import Pruner
from dashboard.collection.size_limit import SizeGuard
from dashboard.collection.snapshots import save_snapshot
from dashboard.database.schema import NewerSchema, Schema, compare
from pilothouse.reports.records import AdmissionRecord, ChangeRecord, ReconcileRecord
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wire import (
    QUEUE_VERSIONS,
    STORE_HEALTH,
    STORE_RECORDS,
    STORE_SNAPSHOT,
    VERSION,
    Batch,
    decode,
)
from webhooks_app.ingest import insert_admissions

logger = logging.getLogger(__name__)

_pruner = Pruner()
_size_guard = SizeGuard()


def _batch_task(name: str, shape: type[list[R]], insert: Callable[[int, list[R]], None]) -> Any:
    """Register a task that takes the fields of a `Batch`, and stores its records."""

    @app.task(name=name, shared=False)
    def store(*fields: Any) -> None:
        batch = Batch(*fields)
        _write(lambda: store_batch(batch, _message_version(), shape, insert), len(batch.payload))

    return store


store_reconciles = _batch_task(STORE_RECORDS["reconcile"], list[ReconcileRecord], insert_reconciles)
store_admissions = _batch_task(STORE_RECORDS["admission"], list[AdmissionRecord], insert_admissions)
store_changes = _batch_task(STORE_RECORDS["change"], list[ChangeRecord], insert_changes)


@app.task(name=STORE_HEALTH, shared=False)
def store_health(*fields: Any) -> None:
    batch = Batch(*fields)
    _write(lambda: store_health_batch(batch), len(batch.payload))


@app.task(name=STORE_SNAPSHOT, shared=False)
def store_snapshot(payload: str) -> None:
    try:
        _write(lambda: save_snapshot(decode(payload, Snapshot, _message_version())))
    except ValueError as error:
        logger.error("Cannot read a manager's snapshot: %s", error)
    # Every running manager sends snapshots, so they also serve as the timer for pruning.
    retry_outages(_pruner.advance)


def _message_version() -> int:
    """Return the wire version of the queue that the running task's message came from."""
    delivery = current_task.request.delivery_info
    return QUEUE_VERSIONS[str(delivery["routing_key"])] if delivery else VERSION


def _write(write: Callable[[], None], added_bytes: int = 0) -> None:
    def attempt() -> None:
        _wait_for_migrations()
        _size_guard.make_room(added_bytes)
        write()

    retry_outages(attempt)


def _wait_for_migrations() -> None:
    """Wait until the schema is current.

    If a newer release has migrated the database, stop the worker. The task's message then returns
    to the queue.
    """
    for attempt in count():
        schema = compare()
        if schema is Schema.CURRENT:
            return
        if schema is Schema.NEWER:
            logger.error("%s", NewerSchema())
            raise WorkerShutdown(1)
        if attempt == 0:
            logger.warning("Waiting for the database to be migrated, by `run` or `migrate`")
        maybe_shutdown()
        time.sleep(0.5)
