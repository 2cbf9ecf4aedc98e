"""Stores the records of changes to observed objects."""

from collections.abc import Sequence

from controllers_app.ingest.owners import observed_kind_ids
from controllers_app.models import Change
from core_app.history.tables import insert_records
from pilothouse.reports.records import ChangeRecord


def insert_changes(operator_id: int, records: Sequence[ChangeRecord]) -> None:
    ids = observed_kind_ids(operator_id, records)
    rows = (
        {
            **each,
            "observed_id": ids[each["api_version"], each["kind"]],
            "started_at": each["at"],
            "duration_ms": 0,
            "outcome": each["event"],
            "writer": each["writer"] or "",
            "owner": each["owner"] or {},
            "conditions": each["conditions"] or None,
        }
        for each in records
    )
    insert_records(Change, rows)
