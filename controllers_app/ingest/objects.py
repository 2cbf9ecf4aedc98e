"""Updates the `TrackedObject` and `RelatedObject` tables from reconcile records."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from controllers_app.models import RelatedObject, TrackedObject
from core_app.history.tables import insert_records
from pilothouse.reports.records import FAILURES, Identity, ReconcileRecord

_LONGEST_KEY = 253 + 63  # The longest name and namespace that a real object can have.
_ERROR_CHARS = 300
_DELETING_VERBS = ("delete", "create_eviction")
_TABLE = TrackedObject._meta.db_table
_Rank = TrackedObject.Rank
_ENDS = {"deleted": _Rank.DELETED, "deselected": _Rank.DESELECTED}

Row = dict[str, Any]

_UNJUDGED: Row = {"health": int(TrackedObject.Health.UNKNOWN), "reasons": []}


def update_object_tables(
    operator_id: int, records: Sequence[ReconcileRecord], controller_ids: Mapping[str, int]
) -> None:
    """Upsert a row for each object.

    Batches may be stored in any order, so a row is replaced only by a later run.
    """
    latest: dict[tuple[str, str, int], ReconcileRecord] = {}
    ranks: dict[tuple[str, str, int], _Rank] = {}
    related: dict[tuple[object, ...], Row] = {}
    for record in sorted(filter(has_valid_key, records), key=lambda each: each["started_at"]):
        controller_id, at = controller_ids[record["controller"]], record["started_at"]
        own = record["name"], record["namespace"], controller_id
        latest[own], ranks[own] = record, _rank(record, ranks.get(own))
        for other, column in _relations(record):
            owner = controller_id, record["namespace"], record["name"]
            key = (other["name"], other["namespace"], other["kind"], *owner)
            row = related.setdefault(key, {"written_at": None, "deleted_at": None})
            row |= {"api_version": other["api_version"], "seen_at": at, column: at}
    # The rows are sorted, so that two workers lock them in the same order and cannot deadlock.
    insert_records(
        TrackedObject,
        (
            _object_row(record, ranks[key], operator_id, key[2])
            for key, record in sorted(latest.items())
        ),
        _REPLACE_IF_LATER,
        without=("observed", "judged_at", "facts"),
    )
    insert_records(
        RelatedObject,
        (
            row | dict(zip(RelatedObject.KEY, key, strict=True))
            for key, row in sorted(related.items())
        ),
        _KEEP_THE_LATER,
    )


def has_valid_key(obj: Identity) -> bool:
    """Return whether a real object could have this name and namespace."""
    return bool(obj["name"]) and len(obj["name"]) + len(obj["namespace"]) <= _LONGEST_KEY


def is_subject(other: Identity, record: ReconcileRecord) -> bool:
    """Return whether `other` is the object that the run reconciled."""
    is_namesake = other["name"] == record["name"] and other["namespace"] == record["namespace"]
    return is_namesake and other["kind"] == record["kind"]


def _rank(record: ReconcileRecord, earlier: _Rank | None) -> _Rank:
    """Return the object's rank after this run.

    `earlier` is its rank after the previous run, if that run is in the same batch.
    """
    if (record["outcome"] in FAILURES and not record["waiting"]) or record["still_failing"]:
        return _Rank.FAILING
    own = (each["type"] for each in record["triggers"] if is_subject(each, record))
    ends = [_ENDS[each] for each in own if each in _ENDS]
    if not record["absent"]:
        return _Rank.WELL
    return ends[-1] if ends else earlier if earlier and earlier > _Rank.WELL else _Rank.ABSENT


def _object_row(record: ReconcileRecord, rank: _Rank, operator_id: int, controller_id: int) -> Row:
    return {
        **record,
        **_UNJUDGED,
        "operator_id": operator_id,
        "controller_id": controller_id,
        "updated_at": record["started_at"],
        "is_gone": record["absent"],
        "rank": int(rank),
        "error": (record["error"] or record["still_failing"])[:_ERROR_CHARS],
        "last_run_at": record["started_at"],
    }


def _relations(record: ReconcileRecord) -> Iterator[tuple[Identity, str]]:
    """Yield each other object that the record names, with the time column to set for it."""
    for trigger in record["triggers"]:
        is_deletion = trigger["type"] == "deleted"
        if (is_deletion or not trigger["own_write"]) and _is_other(trigger, record):
            yield trigger, "deleted_at" if is_deletion else "seen_at"
    for write in record["writes"]:
        may_have_changed = 200 <= write["status"] < 300 and write["changed"] is not False
        if may_have_changed and write["verb"] != "event" and _is_other(write, record):
            yield write, "deleted_at" if write["verb"] in _DELETING_VERBS else "written_at"


def _is_other(obj: Identity, record: ReconcileRecord) -> bool:
    return not is_subject(obj, record) and has_valid_key(obj)


def _later(column: str) -> str:
    old, new = f"{RelatedObject._meta.db_table}.{column}", f"excluded.{column}"
    return f"{column} = CASE WHEN {old} IS NULL OR {new} > {old} THEN {new} ELSE {old} END"


def replace_columns(*columns: str) -> str:
    """Return the SET clause of an upsert that stores an object's last run or its health.

    Runs and health share a row. Whichever of them is later decides whether the object is gone.
    """
    is_latest = f"excluded.updated_at >= {_TABLE}.updated_at"
    always = [f'"{column}" = excluded."{column}"' for column in ("api_version", "kind", *columns)]
    if_latest = [
        f"{column} = CASE WHEN {is_latest} THEN excluded.{column} ELSE {_TABLE}.{column} END"
        for column in ("is_gone", "updated_at")
    ]
    return "SET " + ", ".join(always + if_latest)


_REPLACE_IF_LATER = (
    "ON CONFLICT (name, namespace, controller_id) DO UPDATE "
    + replace_columns("outcome", "error", "last_run_at", "next_at")
    # A later run that only finds the object absent must not erase whether it was deleted or
    # deselected.
    + f', "rank" = CASE WHEN excluded."rank" = {_Rank.ABSENT} AND {_TABLE}."rank" > {_Rank.WELL}'
    + f' THEN {_TABLE}."rank" ELSE excluded."rank" END'
    + f" WHERE {_TABLE}.last_run_at IS NULL OR excluded.last_run_at >= {_TABLE}.last_run_at"
)
_KEEP_THE_LATER = f"ON CONFLICT ({', '.join(RelatedObject.KEY)}) DO UPDATE SET " + ", ".join(
    map(_later, ("seen_at", "written_at", "deleted_at"))
)
