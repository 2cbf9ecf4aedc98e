"""The columns in which a search looks for words. They are filled as each record is stored.

| Column             | Holds                                        | A word must be |
|--------------------|----------------------------------------------|----------------|
| `search_text`      | `namespace/name`, errors and messages        | part of a line |
| `search_values`    | the kind, uid, outcome, paths, writers, ...  | a whole line   |
| `search_logs`      | a reconcile's log messages and traceback     | part of a line |
| `search_long_logs` | the same instead, if it is too long to index | part of a line |

A reconcile's `search_values` also has a few lines for each change that it made, by verb and kind.
The text is case-folded here, because SQLite folds only ASCII, and PostgreSQL follows its locale.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pilothouse.reports.changes import change_of
from pilothouse.reports.records import Write
from pilothouse.reports.text import object_key

TEXT, VALUES, LOGS, LONG_LOGS = "search_text", "search_values", "search_logs", "search_long_logs"
COLUMNS = (TEXT, VALUES, LOGS, LONG_LOGS)
# Indexing the longest logs can take 100 ms a record, which would hold up everyone's history.
MAX_INDEXED_LOG_CHARS = 8000
MAX_VALUE_CHARS = 400  # PostgreSQL refuses to index a long value.

_CONTROL_CHARACTER = re.compile("[\x01-\x1f\x7f]")


def normalize(text: str) -> str:
    """Return the text case-folded, with a space for each line break or other control character."""
    return _CONTROL_CHARACTER.sub(" ", text).casefold()


def write_value(verb: str, kind: str) -> str:
    """Return the line that marks a run as having made such a change. The kind `*` is any kind."""
    return f"wrote:{verb}:{kind}"


def _write_values(writes: Iterable[Write]) -> Iterator[str]:
    for write in writes:
        if change := change_of(write):
            # A search also finds the change by the request's own verb. `create` and `delete` are
            # exceptions, because they would claim an effect that the request did not have.
            for verb in dict.fromkeys((change.verb, write["verb"])):
                if verb == change.verb or verb not in ("create", "delete"):
                    yield write_value(verb, "*")
                    yield write_value(verb, change.kind)


@dataclass(frozen=True)
class SearchedFields:
    """The fields of one kind of record that go into each search column."""

    text: Sequence[str]  # The object's namespace and name are always added to these.
    values: Sequence[str]
    has_logs: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return COLUMNS if self.has_logs else (TEXT, VALUES)

    @property
    def indexed_columns(self) -> list[str]:
        return [column for column in self.columns if column != LONG_LOGS]

    @property
    def sources(self) -> list[str]:
        """The fields that `column_values` reads."""
        logs = ["traceback", "logs"] if self.has_logs else []
        return ["namespace", "name", *self.text, *self.values, *logs]

    def column_values(self, record: Mapping[str, Any]) -> dict[str, str | None]:
        key = object_key(record["namespace"], record["name"])
        values = _strings([record[field] for field in self.values])
        if "writes" in self.values:
            values += _write_values(record["writes"])
        columns: dict[str, str | None] = {
            TEXT: _lines([key, *_strings([record[field] for field in self.text])]),
            # With a line break at both ends too, `\nvalue\n` finds any whole value.
            VALUES: f"\n{_lines([value[:MAX_VALUE_CHARS] for value in values])}\n",
        }
        if self.has_logs:
            logs = _lines([record["traceback"], *(line["message"] for line in record["logs"])])
            is_long = len(logs) > MAX_INDEXED_LOG_CHARS
            columns |= {LOGS: None if is_long else logs, LONG_LOGS: logs if is_long else None}
        return columns


def _lines(texts: Iterable[str]) -> str:
    """Return each distinct text, normalized, on a line of its own.

    A NUL separates the texts while they are normalized, because no record contains one.
    """
    return normalize("\0".join(filter(None, dict.fromkeys(texts)))).replace("\0", "\n")


def _strings(values: Iterable[Any]) -> list[str]:
    """Return the strings among JSON values, at any depth. The keys of objects are left out."""
    found = []
    for value in values:
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, list):
            found += _strings(value)
        elif isinstance(value, dict):
            found += _strings(value.values())
    return found
