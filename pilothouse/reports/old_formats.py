"""Upgrades the records and snapshots of wire formats 1 and 2 to format 3.

A worker calls `to_format_3` for a message from an old queue, and a migration calls these functions
for stored rows. Because of that migration, this module imports none of today's types, and a later
format gets a function of its own.
"""

from typing import Any

Json = dict[str, Any]


def to_format_3(message: Any) -> Any:
    """Return a batch of records, or a snapshot, with every field that format 3 requires."""
    if isinstance(message, list):
        return [_record(each) for each in message]
    return _snapshot(message)


def upgrade_write(write: Json) -> Json:
    """Format 1 did not say whether a write changed the cluster, but listed only changed paths."""
    succeeded = 200 <= write["status"] < 300
    changed = succeeded and (bool(write["paths"]) or write["verb"] in ("delete", "event"))
    return {"changed": changed, "warnings": []} | write


def upgrade_watch(watch: Json) -> Json:
    return {"fields": "", "metadata_only": False} | watch


def upgrade_handler(handler: Json) -> Json:
    return {"subresource": "", "part": None, "converts_to": ""} | handler


def _record(record: Json) -> Json:
    if record["type"] == "admission":
        unsaid = {"subresource": "", "part": None, "parts": None, "denied": False, "trace_id": None}
        return unsaid | record
    if record["type"] == "reconcile":
        return {
            "tasks": [],
            "tasks_omitted": 0,
            "absent": _was_absent(record),
            "panicked": False,
            "waiting": False,
            "still_failing": "",
            "origin": None,
            "leading_since": None,
            "trace_id": None,
            **record,
            "writes": [upgrade_write(each) for each in record["writes"]],
        }
    return {"conditions": []} | record


def _was_absent(record: Json) -> bool:
    """Format 1 shows a missing object only by the outcome, or by its deletion as a trigger."""
    return record["outcome"] == "gone" or any(
        trigger["type"] == "deleted"
        and all(trigger[field] == record[field] for field in ("kind", "namespace", "name"))
        for trigger in record["triggers"]
    )


def _snapshot(snapshot: Json) -> Json:
    lists = ("lifespans", "checks", "indexes", "unchecked", "kinds", "observed", "scrapes")
    return {
        **{name: [] for name in lists},
        "judged": [],
        "event_watch": {"state": "off", "detail": "", "rule": ""},
        "revision": "",
        "leading_since": None,
        "reports_origins": False,
        "registry_pending": False,
        **snapshot,
        "controllers": [_controller(each) for each in snapshot["controllers"]],
        "webhooks": [
            webhook | {"handlers": [upgrade_handler(each) for each in webhook["handlers"]]}
            for webhook in snapshot["webhooks"]
        ],
        "watches": [
            {"bytes": 0, "indexes": []} | upgrade_watch(each) for each in snapshot["watches"]
        ],
        "findings": [
            {"related": [], "is_summary": False, "groups": [], "fingerprints": []} | each
            for each in snapshot["findings"]
        ],
    }


def _controller(controller: Json) -> Json:
    return {
        **{name: [] for name in ("mappers", "handlers", "empty_pauses", "held_tasks")},
        "when": "",
        "where": "",
        "catching_up": False,
        "daemon_count": 0,
        **controller,
        "waiting": [{"source": None} | each for each in controller["waiting"]],
        "watches": [upgrade_watch(each) for each in controller["watches"]],
        "sources": [upgrade_watch(each) for each in controller.get("sources", [])],
    }
