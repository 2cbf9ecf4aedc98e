"""Decides which of the registered indexes are used, and reports their conflicts."""

from collections.abc import Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.registry.registrations import IndexRegistration
from pilothouse.registry.repeats import group_by, without_duplicates
from pilothouse.reports.snapshot import Conflict


def plan_indexes(
    registrations: Sequence[IndexRegistration],
) -> tuple[list[IndexRegistration], list[Conflict]]:
    """Of a kind's indexes that share a name, only the first is used."""
    distinct, conflicts = without_duplicates("index", registrations, "It is kept once.")
    groups = group_by(distinct, lambda r: (r.kind, r.name)).values()
    conflicts += (_name_clash(group) for group in groups if len(group) > 1)
    return [first for first, *_ in groups], conflicts


def _name_clash(indexes: list[IndexRegistration]) -> Conflict:
    first = indexes[0]
    return {
        "code": "index-name-clash",
        "severity": "error",
        "subject": f"{first.kind.kind} {first.name}",
        "claimants": [r.source.claimant(handler_name(r.keys), serving=r is first) for r in indexes],
        "message": f"{len(indexes)} indexes of {first.kind} are named {first.name}, with "
        "different functions. Every list by that name uses the first.",
        "fix": "Give each index its own name.",
    }
