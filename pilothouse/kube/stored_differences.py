"""Compares an accepted write with the stored object, to find what was not stored as it was sent."""

import base64
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any

from pilothouse.kube.diff import BOOKKEEPING, Path
from pilothouse.kube.kind import Object
from pilothouse.kube.quantities import amount_of

_ABSENT: Any = object()
_LONGEST_LIST = 50  # Matching list items takes quadratic time.
_ITEM_KEYS = ("name", "type", "mountPath", "containerPort", "port", "uid")


class WriteStyle(Enum):
    """The type of a write, which decides what happens to a field that the write omits."""

    REPLACE = auto()  # The field is removed.
    MERGE = auto()  # The field stays, unless it is inside a list.
    APPLY = auto()  # The field is left to other field managers.


class Difference(Enum):
    """What the API server did with a field that it did not store as it was sent."""

    DROPPED = auto()
    REWRITTEN = auto()
    # It is stored in an equivalent form: 2048Mi as 2Gi, or an empty value as none.
    RESPELLED = auto()
    DEFAULTED = auto()  # The write omitted or removed the field, and the server filled it in.


def stored_differences(
    sent: Object, stored: Object, style: WriteStyle
) -> Iterator[tuple[Path, Difference]]:
    """Yield each differing path and how it differs, within the top-level fields sent."""
    for name, value in sent.items():
        if name == "metadata" and isinstance(value, dict):
            own, theirs = (_without_bookkeeping(each) for each in (value, stored["metadata"]))
            yield from _compare(own, theirs, (name,), style)
        elif name == "stringData" and stored.get("kind") == "Secret" and isinstance(value, dict):
            for key, text in value.items():
                encoded = base64.b64encode(str(text).encode()).decode()
                is_kept = stored.get("data", {}).get(key) == encoded
                yield (name, key), Difference.RESPELLED if is_kept else Difference.REWRITTEN
        elif name not in ("apiVersion", "kind"):
            yield from _compare(value, stored.get(name, _ABSENT), (name,), style)


def _without_bookkeeping(metadata: Object) -> Object:
    return {name: value for name, value in metadata.items() if name not in BOOKKEEPING}


def _compare(
    sent: Any, stored: Any, path: Path, style: WriteStyle
) -> Iterator[tuple[Path, Difference]]:
    if sent == stored or (sent is None and (stored is _ABSENT or style is WriteStyle.APPLY)):
        return
    if sent is None or (sent == "" and stored is not _ABSENT):
        yield path, Difference.DEFAULTED
    elif isinstance(sent, dict) and (isinstance(stored, dict) or (sent and stored is _ABSENT)):
        fields = {} if stored is _ABSENT else stored
        for name, value in sent.items():
            yield from _compare(value, fields.get(str(name), _ABSENT), (*path, name), style)
        if style is WriteStyle.REPLACE:
            yield from (
                ((*path, name), Difference.DEFAULTED) for name in fields if name not in sent
            )
    elif stored is _ABSENT:
        yield path, Difference.DROPPED if sent else Difference.RESPELLED
    elif isinstance(sent, list | tuple) and isinstance(stored, list):
        yield from _compare_lists(list(sent), stored, path, style)
    elif isinstance(sent, str | int | float):  # Other types changed when they were sent as JSON.
        amount = amount_of(str(sent))
        is_same = amount is not None and amount == amount_of(str(stored))
        yield path, Difference.RESPELLED if is_same else Difference.REWRITTEN


def _compare_lists(
    sent: list[Any], stored: list[Any], path: Path, style: WriteStyle
) -> Iterator[tuple[Path, Difference]]:
    if sent == stored or max(len(sent), len(stored)) > _LONGEST_LIST:
        return
    if style is WriteStyle.APPLY:
        for index, item in enumerate(sent):
            yield from _compare(item, _counterpart(item, index, stored), (*path, index), style)
    elif all(item in stored for item in sent):
        yield path, Difference.DEFAULTED if len(stored) > len(sent) else Difference.RESPELLED
    elif len(sent) != len(stored):
        yield path, Difference.DEFAULTED if len(stored) > len(sent) else Difference.REWRITTEN
    else:
        for index, pair in enumerate(zip(sent, stored, strict=True)):
            yield from _compare(*pair, (*path, index), WriteStyle.REPLACE)


def _counterpart(item: Any, index: int, stored: list[Any]) -> Any:
    """Find the stored list item for an applied one. Other managers may have added items."""
    if item in stored:
        return item
    if isinstance(item, dict):
        key = next((key for key in _ITEM_KEYS if key in item), "")
        others = [each for each in stored if isinstance(each, dict)]
        # Take the closest match, since two mounts may share a name and two metrics a type.
        if alike := [each for each in others if each.get(key) == item.get(key)]:
            return min(alike, key=lambda each: len([*_compare(item, each, (), WriteStyle.APPLY)]))
    return stored[index] if index < len(stored) else _ABSENT
