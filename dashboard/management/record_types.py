"""The three types of record that `pilothouse history` prints, and the table row of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from controllers_app.models import Reconcile
from controllers_app.pages import wording
from core_app.pages.formats import milliseconds
from pilothouse.reports.text import object_key

_MESSAGE_LENGTH = 200


class RecordType(NamedTuple):
    plural: str
    route: str
    command: str  # The command line that prints records of this type.
    head: tuple[str, ...]
    row: Callable[[Any], tuple[str, ...]]


def _reconcile_row(record: Any) -> tuple[str, ...]:
    used = ("kind", "namespace", "name", "triggers", "triggers_omitted", "writes")
    run = Reconcile(**{name: record[name] for name in used})
    detail = _joined(wording.cause(run), wording.effect(run), record["error"][:_MESSAGE_LENGTH])
    return _timed_row(record, record["controller"], detail)


def _admission_row(record: Any) -> tuple[str, ...]:
    request = f"{record['operation'].lower()} {record['kind']} by {record['user']}"
    detail = _joined(request, record["message"][:_MESSAGE_LENGTH])
    return _timed_row(record, record["path"], detail)


def _change_row(record: Any) -> tuple[str, ...]:
    paths = ", ".join(record["paths"])
    if record["paths_omitted"]:
        paths += f" and {record['paths_omitted']} more"
    detail = _joined(paths, *map(_condition, record["conditions"]))
    writer = record["writer"] or "unknown"
    return _time(record["at"]), record["type"], record["kind"], _key(record), writer, detail


def _condition(condition: Any) -> str:
    reason = f" ({condition['reason']})" if condition["reason"] else ""
    return f"{condition['type']} is {condition['status']}{reason}"


def _timed_row(record: Any, source: str, detail: str) -> tuple[str, ...]:
    took = milliseconds(record["duration_ms"])
    result = record.get("result", record["outcome"])  # Only a reconcile has a result.
    return _time(record["started_at"]), result, source, _key(record), took, detail


def _time(moment: str) -> str:
    return moment[:19].replace("T", " ")


def _key(record: Any) -> str:
    return object_key(record["namespace"], record["name"])


def _joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))


RECONCILES = RecordType(
    plural="reconciles",
    route="reconciles/",
    command="pilothouse history",
    head=("TIME (UTC)", "OUTCOME", "CONTROLLER", "OBJECT", "TOOK", "WHY, AND WHAT CAME OF IT"),
    row=_reconcile_row,
)
ADMISSIONS = RecordType(
    plural="admissions",
    route="admissions/",
    command="pilothouse history --admissions",
    head=("TIME (UTC)", "OUTCOME", "PATH", "OBJECT", "TOOK", "REQUEST"),
    row=_admission_row,
)
CHANGES = RecordType(
    plural="observed changes",
    route="changes/",
    command="pilothouse history --changes",
    head=("TIME (UTC)", "TYPE", "KIND", "OBJECT", "WRITER", "WHAT CHANGED"),
    row=_change_row,
)
RECORD_TYPES = RECONCILES, ADMISSIONS, CHANGES
