"""Stores the changes that a start's runs made without being asked. See docs/explaining.md."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

import orjson

from controllers_app.ingest.deploys import record_restart
from controllers_app.ingest.objects import Row, is_subject
from controllers_app.models import Start, StartChange
from controllers_app.models.starts import FIRST_HOUR
from core_app.history.tables import insert_records
from core_app.times import from_epoch
from pilothouse.reports.changes import ObjectChange, change_of, is_status_path, omitted_changes
from pilothouse.reports.records import ReconcileRecord, Write
from pilothouse.reports.text import object_key

# A start keeps at most this many changes. Deletions and Pod restarts are kept up to twice the
# limit.
MAX_CHANGES = 10_000
_DIGESTS_AT_ONCE = 5000


def store_start_changes(
    operator_id: int, records: Sequence[ReconcileRecord], controller_ids: Mapping[str, int]
) -> None:
    """Store the changes that the records' runs made although no edit asked for them.

    Call this in the transaction that stores the batch. That transaction locks out the manager's
    other batches.
    """
    by_start: dict[float, list[ReconcileRecord]] = defaultdict(list)
    for record in records:
        since = record["leading_since"]
        if not since or not _is_part_of_start(record, since):
            continue
        if omitted_changes(record) or _counted_writes(record):
            by_start[since].append(record)
    for since, its_records in sorted(by_start.items()):
        start, _ = Start.objects.get_or_create(operator_id=operator_id, at=from_epoch(since))
        _store(start, its_records, controller_ids)
        record_restart(start)


def _is_part_of_start(record: ReconcileRecord, since: float) -> bool:
    if record["origin"] == "routine":
        return record["started_at"] < since + FIRST_HOUR.total_seconds()
    return record["origin"] == "start"


def _counted_writes(record: ReconcileRecord) -> list[Write]:
    """Return the writes that may have changed something, apart from Events and status reports."""
    return [
        write
        for write in record["writes"]
        if (change_of(write) or (write["changed"] is None and write["kind"] != "Event"))
        and not _is_own_report(write, record)
    ]


def _is_own_report(write: Write, record: ReconcileRecord) -> bool:
    """Return whether the write was only to the reconciled object's status or notes."""
    if not is_subject(write, record):
        return False
    if write["verb"].endswith("_status"):
        return True
    return bool(write["paths"]) and all(map(is_status_path, write["paths"]))


def _store(
    start: Start, records: Sequence[ReconcileRecord], controller_ids: Mapping[str, int]
) -> None:
    rows: dict[str, Row] = {}
    for record in sorted(records, key=lambda each: each["started_at"]):
        start.omitted_writes += omitted_changes(record)
        if record["origin"] == "start":
            at = from_epoch(record["started_at"])
            start.last_startup_write_at = max(at, start.last_startup_write_at or start.at)
        for write in _counted_writes(record):
            if change := change_of(write):
                row = _row(change, write, record, controller_ids[record["controller"]])
                rows.setdefault(row["digest"], row)
            else:
                start.unknown_writes += 1
    kept = []
    for row in _not_yet_stored(start, rows):
        is_disruptive = row["verb"] == "delete" or row["restarts_pods"]
        if start.change_count < (2 * MAX_CHANGES if is_disruptive else MAX_CHANGES):
            kept.append(row | {"start_id": start.pk})
            start.change_count += 1
        else:
            start.is_full = True
    insert_records(StartChange, kept)
    start.is_settled = False
    start.save(
        update_fields=[
            "change_count",
            "last_startup_write_at",
            "unknown_writes",
            "omitted_writes",
            "is_full",
            "is_settled",
        ]
    )


def _row(change: ObjectChange, write: Write, record: ReconcileRecord, controller_id: int) -> Row:
    if is_subject(write, record):
        change = change._replace(paths=tuple(p for p in change.paths if not is_status_path(p)))
    row = {
        **change._asdict(),
        "controller_id": controller_id,
        "owner": object_key(record["namespace"], record["name"]),
        "has_more_paths": change.verb == "change" and write["paths_omitted"] > 0,
    }
    digest = hashlib.blake2b(orjson.dumps(row), digest_size=16).hexdigest()
    return row | {"digest": digest, "at": record["started_at"]}


def _not_yet_stored(start: Start, rows: Mapping[str, Row]) -> list[Row]:
    digests, stored = list(rows), set[str]()
    for first in range(0, len(digests), _DIGESTS_AT_ONCE):
        some = start.changes.filter(digest__in=digests[first : first + _DIGESTS_AT_ONCE])
        stored.update(some.values_list("digest", flat=True))
    return [row for digest, row in rows.items() if digest not in stored]
