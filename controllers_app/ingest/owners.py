"""Finds or creates the controllers and observed kinds that a batch of records belongs to."""

from collections.abc import Iterable

from controllers_app.models import Controller, ObservedKind
from pilothouse.reports.health import HealthRecord
from pilothouse.reports.records import ChangeRecord, ReconcileRecord


def controller_ids(
    operator_id: int, records: Iterable[ReconcileRecord | HealthRecord]
) -> dict[str, int]:
    """Return the ids of the operator's controllers by key."""
    ids = dict(Controller.objects.filter(operator=operator_id).values_list("key", "id"))
    for record in records:
        if (name := record["controller"]) not in ids:
            # The records arrived before the first snapshot, which will fill in the other columns.
            known = {"name": name, "api_version": record["api_version"], "kind": record["kind"]}
            row, _ = Controller.objects.get_or_create(known, operator_id=operator_id, key=name)
            ids[name] = row.pk
    return ids


def observed_kind_ids(
    operator_id: int, records: Iterable[ChangeRecord | HealthRecord]
) -> dict[tuple[str, str], int]:
    """Return the ids of the records' observed kinds, by API version and kind."""
    return {
        (api_version, kind): ObservedKind.objects.get_or_create(
            operator_id=operator_id, api_version=api_version, kind=kind
        )[0].pk
        for api_version, kind in sorted({(each["api_version"], each["kind"]) for each in records})
    }
