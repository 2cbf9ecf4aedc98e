"""Stores reconcile records, and updates the roll-ups and the object tables."""

from collections import Counter
from collections.abc import Sequence

from django.db.models import F

from controllers_app.ingest.objects import update_object_tables
from controllers_app.ingest.owners import controller_ids
from controllers_app.ingest.start_changes import store_start_changes
from controllers_app.models import Controller, Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.rollups import Sample
from core_app.history.tables import ERROR, insert_records
from pilothouse.reports.records import ReconcileRecord


def insert_reconciles(operator_id: int, records: Sequence[ReconcileRecord]) -> None:
    ids = controller_ids(operator_id, records)
    panics = Counter(ids[each["controller"]] for each in records if each["panicked"])
    for pk, count in sorted(panics.items()):
        Controller.objects.filter(pk=pk).update(panics=F("panics") + count)
    rows = (
        {**each, "controller_id": ids[each["controller"]], "trace_id": each["trace_id"] or ""}
        for each in records
    )
    insert_records(Reconcile, rows)
    update_object_tables(operator_id, records, ids)
    store_start_changes(operator_id, records, ids)
    RECONCILE_ROLLUPS.add(
        Sample(
            ids[each["controller"]],
            each["started_at"],
            each["outcome"],
            each["duration_ms"],
            is_wait=each["waiting"] and each["outcome"] == ERROR,
        )
        for each in records
    )
