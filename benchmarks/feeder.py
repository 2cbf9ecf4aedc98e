"""Stands in for a manager: it fills the history, and ships records as `run` does."""

import gc
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from django.conf import settings
from django.db import connection, transaction

from benchmarks.traffic import KINDS, Traffic, webhook_path
from controllers_app.ingest.reconciles import insert_reconciles
from controllers_app.models import Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.text_indexes import create_text_indexes, drop_text_indexes
from dashboard.collection.broker import Broker
from dashboard.collection.buffer import Buffer
from dashboard.collection.shipper import Shipper
from pilothouse.reports.records import Record
from pilothouse.reports.snapshot import Snapshot
from tests.support import factories
from webhooks_app.ingest import insert_admissions
from webhooks_app.models import ADMISSION_ROLLUPS, Admission

DAYS = 6
RECONCILES_PER_ADMISSION = 5
_FILL_BATCH = 100_000
_QUIET_RECORDS = 2000


@contextmanager
def _bulk_load() -> Iterator[None]:
    """Speed up a large insert: collect no garbage, and build the tables' indexes afterwards."""
    models = (Reconcile, Admission)
    with connection.schema_editor() as editor:
        for model in models:
            drop_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns)
            for index in model._meta.indexes:
                editor.remove_index(model, index)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        with connection.schema_editor() as editor:
            for model in models:
                for index in model._meta.indexes:
                    editor.add_index(model, index)
                create_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns)


class Feeder:
    def __init__(self) -> None:
        self.traffic = Traffic()
        hot = self.traffic.hot
        loop = factories.finding(
            key="since-the-start",
            since=time.time() - DAYS * 86_400,
            kind=hot["kind"],
            controllers=[hot["kind"].lower()],
            objects=[(hot["namespace"], hot["name"])],
        )
        self._reporter = factories.Reporter(
            data_folder="benchmark",
            on=factories.cluster("east"),
            controllers=[factories.controller(kind.lower(), kind=kind) for kind in KINDS],
            webhooks=[factories.webhook(webhook_path(kind)) for kind in KINDS],
            findings=[loop],
            revision="1.0",
            leading_since=time.time() - 1800,
        )
        self._buffer = Buffer()
        broker = Broker(settings.REDIS_URL)
        self._shipper = Shipper(self._reporter.identity, self._snapshot, self._buffer, broker)

    def fill(self, reconciles: int) -> None:
        """Store what is missing of that many reconciles, spread over the last days."""
        missing = reconciles - Reconcile.objects.count()
        if missing <= 0:
            return
        with _bulk_load() if missing > _FILL_BATCH else nullcontext():
            now = time.time()
            for left in range(missing, 0, -_FILL_BATCH):
                print(f"Filling: {left:,} to go", file=sys.stderr)
                ages = range(left, max(left - _FILL_BATCH, 0), -1)
                times = [now - DAYS * 86_400 * age / reconciles for age in ages]
                self._store(self._reporter.operator_id, times)
        # Autovacuum, or on SQLite the worker, would have done this over those days.
        with connection.cursor() as cursor:
            cursor.execute("ANALYZE" if connection.vendor == "sqlite" else "VACUUM ANALYZE")

    def add_quiet_operator(self) -> None:
        """Add `billing` on the cluster `west`. Its few records lie behind most of the others."""
        if Reconcile.objects.filter(controller__operator__name="billing").exists():
            return
        quiet = factories.Reporter("billing", data_folder="quiet", on=factories.cluster("west"))
        start = time.time() - (DAYS - 1) * 86_400
        self._store(quiet.operator_id, [start + number for number in range(_QUIET_RECORDS)])
        quiet.stop()

    def _store(self, operator_id: int, times: Sequence[float]) -> None:
        admitted = times[::RECONCILES_PER_ADMISSION]
        with transaction.atomic():
            insert_reconciles(operator_id, [self.traffic.reconcile(at) for at in times])
            insert_admissions(operator_id, [self.traffic.admission(at) for at in admitted])

    def records(self, count: int) -> list[Record]:
        """New ones, of both kinds."""
        admissions = count // (RECONCILES_PER_ADMISSION + 1)
        return [
            *(self.traffic.reconcile(time.time()) for _ in range(count - admissions)),
            *(self.traffic.admission(time.time()) for _ in range(admissions)),
        ]

    def ship(self, records: Iterable[Record] = ()) -> int:
        """Take one step, and return how many records the database does not have yet."""
        for record in records:
            self._buffer.append(record)
        self._shipper.step()
        progress = self._shipper.progress()
        if progress.dropped.records:
            raise RuntimeError("The worker fell so far behind that records were dropped.")
        return progress.pending

    def drain(self, leaving: int = 0, timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while self.ship() > leaving:
            if time.monotonic() > deadline:
                raise TimeoutError("The worker has not stored what it was sent.")
            time.sleep(0.02)

    def held(self) -> int:
        return Reconcile.objects.count()

    def ever_stored(self) -> int:
        """By the roll-ups, since retention may be deleting rows meanwhile."""
        totals = [*RECONCILE_ROLLUPS.totals().values(), *ADMISSION_ROLLUPS.totals().values()]
        return sum(stats.total for stats in totals)

    def _snapshot(self) -> Snapshot:
        self._reporter.heartbeat(leader=False)  # or an object's page would wait for its answer
        snapshot: Snapshot = self._reporter.snapshot | {"taken_at": time.time()}
        return snapshot
