"""Groups registrations and reports exact duplicates. They can be compared, but not hashed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, TypeVar

from pilothouse.reports.snapshot import Conflict

T = TypeVar("T")

# The words that messages use for some fields of a registration.
_FIELD_WORDS = {"selector": "labels", "reconcile": "reconciler", "run": "function"}


def group_equal(items: Iterable[T]) -> list[list[T]]:
    groups: list[list[T]] = []
    for item in items:
        if group := next((group for group in groups if group[0] == item), None):
            group.append(item)
        else:
            groups.append([item])
    return groups


def distinct(items: Iterable[T]) -> list[T]:
    return [first for first, *_ in group_equal(items)]


def differences(registrations: Sequence[Any]) -> str:
    """List the options in which registrations of one type differ."""
    first, *others = registrations
    return ", ".join(
        _FIELD_WORDS.get(f.name, f.name)
        for f in fields(first)
        if f.compare and any(getattr(other, f.name) != getattr(first, f.name) for other in others)
    )


def duplicates(noun: str, registrations: Sequence[Any], subject: str = "") -> Iterator[Conflict]:
    """Yield a conflict for each repeated registration. The subject defaults to its name."""
    for first, *repeats in group_equal(registrations):
        if repeats:
            yield {
                "code": f"duplicate-{noun}",
                "severity": "info",
                "subject": subject or first.name,
                "claimants": [
                    r.source.claimant(first.name, serving=r is first) for r in (first, *repeats)
                ],
                "message": f"The {noun} {first.name} is registered {len(repeats) + 1} times in "
                "the same way. It is used once.",
                "fix": "Nothing is lost. To clear this, register it in one place.",
            }
