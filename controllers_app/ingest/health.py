"""Stores the health of objects in the `TrackedObject` table.

Batches may be stored in any order, so only a later record replaces a row's health. For the same
reason, an observed object that is gone keeps a hidden row until pruning deletes it. Without that
row, a late batch would bring the object back.
"""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import Q

from controllers_app.ingest.objects import Row, has_valid_key, replace_columns
from controllers_app.ingest.owners import controller_ids, observed_kind_ids
from controllers_app.models import Controller, ObservedKind, TrackedObject
from core_app.history.tables import insert_records
from core_app.times import from_epoch
from pilothouse.reports.health import WORST_FIRST, HealthRecord

_TABLE = TrackedObject._meta.db_table
_RUN_COLUMNS = ("last_run_at", "rank", "outcome", "next_at")
_REPLACE_IF_LATER = (
    f"DO UPDATE {replace_columns('judged_at', 'health', 'uid', 'reasons', 'facts')} "
    f"WHERE {_TABLE}.judged_at IS NULL OR excluded.judged_at >= {_TABLE}.judged_at"
)
_ON_CONFLICT = {
    "controller": f"ON CONFLICT (name, namespace, controller_id) {_REPLACE_IF_LATER}",
    "observed": "ON CONFLICT (name, namespace, observed_id) WHERE observed_id IS NOT NULL "
    + _REPLACE_IF_LATER,
}


def upsert_health(operator_id: int, records: Sequence[HealthRecord]) -> None:
    controllers = controller_ids(operator_id, (each for each in records if each["controller"]))
    kinds = observed_kind_ids(operator_id, (each for each in records if not each["controller"]))
    by_controller, by_kind = defaultdict(list), defaultdict(list)
    for record in sorted(records, key=lambda each: each["at"]):
        if record["controller"]:
            by_controller[controllers[record["controller"]]].append(record)
        else:
            by_kind[kinds[record["api_version"], record["kind"]]].append(record)
    for controller in Controller.objects.filter(pk__in=by_controller).order_by("pk"):
        _store(controller, "controller", by_controller[controller.pk])
    for kind in ObservedKind.objects.filter(pk__in=by_kind).order_by("pk"):
        _store(kind, "observed", by_kind[kind.pk])


def _store(owner: Controller | ObservedKind, column: str, records: Sequence[HealthRecord]) -> None:
    """Store the records of one controller or observed kind, which are in order of time."""
    latest = {(each["name"], each["namespace"]): each for each in records if has_valid_key(each)}
    owners = {"controller_id": None, "observed_id": None, f"{column}_id": owner.pk}
    rows = (
        _row(_as_gone_if_outdated(record, owner)) | owners | {"operator_id": owner.operator_id}
        for _, record in sorted(latest.items())
    )
    insert_records(TrackedObject, rows, _ON_CONFLICT[column], without=_RUN_COLUMNS)
    if ends := [each["at"] for each in records if not each["name"]]:
        _end_round(owner, column, ends[-1])


def _as_gone_if_outdated(record: HealthRecord, owner: Controller | ObservedKind) -> HealthRecord:
    """Return the record, marked as gone if it is older than its owner's latest full round.

    In a full round, the manager judges every object. The round has therefore either sent a later
    record, or found that the object is gone.
    """
    if owner.round_at and from_epoch(record["at"]) < owner.round_at:
        return record | {"health": None, "reasons": [], "facts": None}
    return record


def _row(record: HealthRecord) -> Row:
    return {
        **record,
        "error": "",
        "updated_at": record["at"],
        "judged_at": record["at"],
        "is_gone": record["health"] is None,
        "health": WORST_FIRST.index(record["health"] or "unknown"),
    }


def _end_round(owner: Controller | ObservedKind, column: str, at: float) -> None:
    """Mark as gone the owner's objects that have been neither judged nor run since `at`."""
    began = from_epoch(at)
    type(owner).objects.filter(pk=owner.pk).exclude(round_at__gte=began).update(round_at=began)
    missed = TrackedObject.objects.present().filter(Q((column, owner.pk)), updated_at__lt=began)
    missed.update(
        is_gone=True,
        updated_at=began,
        judged_at=began,
        health=TrackedObject.Health.UNKNOWN,
        reasons=[],
        facts=None,
    )
