"""Encodes a record within the size limit, leaving out its least important parts."""

from collections.abc import Callable
from typing import Any

from pilothouse.reports.records import MAX_TRACEBACK_CHARS, Record
from pilothouse.reports.wire import cleaned, encode

MAX_RECORD_BYTES = 64 * 1024
_SHORTEST_TEXT = 500  # In characters. Names and kinds are no longer, so they are never cut.

# The lists that may be shortened, each with a function that gives an item's priority.
_PRIORITIES: dict[str, Callable[[Any], int]] = {
    "logs": lambda line: {"CRITICAL": 2, "ERROR": 2, "WARNING": 1}.get(line["level"], 0),
    "tasks": lambda task: int(task["result"] not in ("ok", "changed", "skipped")),
    "writes": lambda write: int(bool(write["changed"])) if 200 <= write["status"] < 300 else 2,
    "triggers": lambda trigger: int(not trigger["own_write"]),
    "paths": lambda path: 0,
}


def encode_within_limit(record: Record) -> bytes | None:
    """Return the record as JSON, or None if it cannot be encoded within the limit."""
    try:
        json = encode(record)
    except TypeError:
        return None
    longest_text = MAX_TRACEBACK_CHARS
    while len(json) > MAX_RECORD_BYTES:
        if longest_text < _SHORTEST_TEXT:
            return None
        json = encode(_shortened(record, longest_text))
        longest_text //= 2
    # orjson over-allocates its result. A copy takes only the memory that the buffer counts.
    return bytes(memoryview(json))


def _shortened(record: Record, longest_text: int) -> dict[str, Any]:
    """Return a copy of the record with its long texts cut and its lists shortened.

    The lists share the room that the other fields leave. The smallest list is filled first.
    """
    fields: dict[str, Any] = dict(record)
    lists = {name: fields.pop(name) for name in _PRIORITIES if fields.get(name)}
    fields = {name: cleaned(value, longest_text) for name, value in fields.items()}
    sizes = {name: [len(encode(item)) + 1 for item in items] for name, items in lists.items()}
    # Reserve 200 bytes for the lists' names and their counts of omitted items.
    room = MAX_RECORD_BYTES - len(encode(fields)) - 200
    for name in sorted(lists, key=lambda name: sum(sizes[name])):
        items, share = lists[name], room // len(lists)
        kept, used = [], 0
        for index in sorted(range(len(items)), key=lambda index: -_PRIORITIES[name](items[index])):
            if used + sizes[name][index] <= share:
                kept.append(index)
                used += sizes[name][index]
        fields[name] = [items[index] for index in sorted(kept)]
        fields[f"{name}_omitted"] = fields[f"{name}_omitted"] + len(items) - len(kept)
        room -= used
        del lists[name]
    return fields
