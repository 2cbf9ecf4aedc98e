"""Groups registrations, which can be compared but not hashed, and reports exact duplicates."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from pilothouse.reports.snapshot import Conflict

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


class _Named(Protocol):
    @property
    def name(self) -> str: ...


R = TypeVar("R", bound=_Named)


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def group_equal(items: Iterable[T]) -> list[list[T]]:
    groups: list[list[T]] = []
    for item in items:
        if group := next((group for group in groups if group[0] == item), None):
            group.append(item)
        else:
            groups.append([item])
    return groups


def without_duplicates(
    noun: str, registrations: Sequence[R], effect: str
) -> tuple[list[R], list[Conflict]]:
    """Return the distinct registrations, and a conflict for each one that was repeated."""
    groups, conflicts = group_equal(registrations), []
    for repeats in groups:
        if len(repeats) > 1:
            name = repeats[0].name
            text = f"The {noun} {name} is registered {len(repeats)} times in the same way. {effect}"
            conflicts.append(duplicate(f"duplicate-{noun}", name, name, repeats, text))
    return [first for first, *_ in groups], conflicts


def duplicate(code: str, subject: str, name: str, repeats: Sequence[Any], text: str) -> Conflict:
    return {
        "code": code,
        "severity": "info",
        "subject": subject,
        "claimants": [r.source.claimant(name, serving=r is repeats[0]) for r in repeats],
        "message": text,
        "fix": "Nothing is lost. To clear this, register it in one place.",
    }
