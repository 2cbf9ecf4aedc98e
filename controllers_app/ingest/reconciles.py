"""Turn reconcile records into rows."""

from collections.abc import Sequence

from controllers_app.models import Controller, Reconcile
from controllers_app.rollups import RECONCILE_ROLLUPS
from core_app.history.rollups import Sample
from core_app.history.rows import insert_rows, json_column, record_columns, time_column
from pilothouse.reports.records import ReconcileRecord


def insert_reconciles(operator_id: int, records: Sequence[ReconcileRecord]) -> None:
    ids = dict(Controller.objects.filter(operator=operator_id).values_list("key", "id"))
    for record in records:
        if (name := record["controller"]) not in ids:
            # The records have overtaken the first snapshot, which will fill in the rest.
            ids[name] = Controller.objects.get_or_create(
                operator_id=operator_id,
                key=name,
                defaults={
                    "name": name,
                    "api_version": record["api_version"],
                    "kind": record["kind"],
                },
            )[0].pk
    insert_rows(
        Reconcile,
        [
            {
                **record_columns(record),
                "controller_id": ids[record["controller"]],
                "outcome": record["outcome"],
                "queued_ms": float(record["queued_ms"]),
                "attempt": int(record["attempt"]),
                "next_at": time_column(record["next_at"]),
                "error": record["error"],
                "traceback": record["traceback"],
                "triggers": json_column(record["triggers"]),
                "triggers_omitted": int(record["triggers_omitted"]),
                "writes": json_column(record["writes"]),
                "writes_omitted": int(record["writes_omitted"]),
                "tasks": json_column(record.get("tasks", ())),
                "tasks_omitted": int(record.get("tasks_omitted", 0)),
                "logs": json_column(record["logs"]),
                "logs_omitted": int(record["logs_omitted"]),
            }
            for record in records
        ],
    )
    RECONCILE_ROLLUPS.add(
        Sample(ids[r["controller"]], r["started_at"], r["outcome"], r["duration_ms"])
        for r in records
    )
