"""Formats objects, lists and durations for the messages of findings and explanations."""

from collections.abc import Iterable, Sequence

from pilothouse.reports.findings import AnyKind
from pilothouse.reports.text import object_key


def named(kind: AnyKind, objects: Sequence[tuple[str, str]]) -> str:
    """Return text such as `Widget prod/blue`, or `Widget prod/blue and 999 more`."""
    first = f"{kind.kind} {object_key(*objects[0])}"
    return first if len(objects) == 1 else f"{first} and {len(objects) - 1:,} more"


def listed(words: Iterable[str], most: int = 3) -> str:
    """Return text such as `a, b and c`, or `a, b, c and 2 more`."""
    shown = list(words)
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def span(seconds: float) -> str:
    """Return a rounded duration, such as `250 ms`, `90 s` or `3 h`."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size * (1 if unit == "s" else 2):
            return f"{round(seconds) // size} {unit}"
    return f"{max(seconds, 0) * 1000:.0f} ms"
