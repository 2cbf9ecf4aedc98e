"""The Celery tasks that store what managers send. Their names are on the wire, so never change."""

import orjson
from celery import shared_task

from controllers_app.ingest.reconciles import insert_reconciles
from dashboard.collection.batches import Batch, retry_outages, store_batch
from dashboard.collection.retention import Pruner
from dashboard.collection.snapshots import save_snapshot
from webhooks_app.ingest import insert_admissions

_pruner = Pruner()


@shared_task(name="pilothouse.store_reconciles")
def store_reconciles(identity: str, sequence: int, settled: int, size: int, payload: str) -> None:
    batch = Batch(identity, sequence, settled, size, payload)
    retry_outages(lambda: store_batch(batch, insert_reconciles))


@shared_task(name="pilothouse.store_admissions")
def store_admissions(identity: str, sequence: int, settled: int, size: int, payload: str) -> None:
    batch = Batch(identity, sequence, settled, size, payload)
    retry_outages(lambda: store_batch(batch, insert_admissions))


@shared_task(name="pilothouse.store_snapshot")
def store_snapshot(payload: str) -> None:
    retry_outages(lambda: save_snapshot(orjson.loads(payload)))
    # Snapshots keep coming while anything can be added, so they serve as the timer.
    retry_outages(_pruner.advance)
