"""Stores the records of changes to observed objects."""

from collections.abc import Sequence

from controllers_app.models import Change, ObservedKind
from core_app.history.tables import insert_records
from pilothouse.reports.records import ChangeRecord


def insert_changes(operator_id: int, records: Sequence[ChangeRecord]) -> None:
    ids = {
        (api_version, kind): ObservedKind.objects.get_or_create(
            operator_id=operator_id, api_version=api_version, kind=kind
        )[0].pk
        for api_version, kind in sorted({(each["api_version"], each["kind"]) for each in records})
    }
    rows = (
        {
            **each,
            "observed_id": ids[each["api_version"], each["kind"]],
            "started_at": each["at"],
            "duration_ms": 0,
            "outcome": each["event"],
            "writer": each["writer"] or "",
            "owner": each["owner"] or {},
        }
        for each in records
    )
    insert_records(Change, rows)
