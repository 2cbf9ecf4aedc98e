"""Which indexes, lifespans and checks are in force, given all that were registered."""

from collections.abc import Iterator, Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.registry.registrations import (
    CheckRegistration,
    IndexRegistration,
    LifespanRegistration,
)
from pilothouse.registry.repeats import duplicate, group_by, group_equal
from pilothouse.reports.snapshot import Conflict


def plan_indexes(
    registrations: Sequence[IndexRegistration],
) -> tuple[list[IndexRegistration], list[Conflict]]:
    """A name is taken within its kind."""
    planned, conflicts = [], list(_duplicates("index", registrations, "It is kept once."))
    for (kind, name), namesakes in group_by(registrations, lambda r: (r.kind, r.name)).items():
        first, *rivals = (group[0] for group in group_equal(namesakes))
        planned.append(first)
        if rivals:
            claimants = (first, *rivals)
            conflicts.append(
                {
                    "code": "index-name-clash",
                    "severity": "error",
                    "subject": f"{kind.kind} {name}",
                    "claimants": [
                        r.source.claimant(handler_name(r.keys), serving=r is first)
                        for r in claimants
                    ],
                    "message": f"{len(claimants)} indexes of {kind} are named {name}, with "
                    "different functions. Every list by that name uses the first.",
                    "fix": "Give each index its own name.",
                }
            )
    return planned, conflicts


def plan_lifespans(
    registrations: Sequence[LifespanRegistration],
) -> tuple[list[LifespanRegistration], list[Conflict]]:
    planned = [first for first, *_ in group_equal(registrations)]
    return planned, list(_duplicates("lifespan", registrations, "It is entered once."))


def plan_checks(
    registrations: Sequence[CheckRegistration],
) -> tuple[list[CheckRegistration], list[Conflict]]:
    """Checks that share a name all count, since leaving one out would hide a failure."""
    planned = [first for first, *_ in group_equal(registrations)]
    conflicts = list(_duplicates("check", registrations, "It is called once."))
    for name, namesakes in group_by(planned, lambda r: r.name).items():
        if len(namesakes) > 1:
            conflicts.append(
                {
                    "code": "shared-check-name",
                    "severity": "warning",
                    "subject": name,
                    "claimants": [
                        r.source.claimant(handler_name(r.check), serving=True) for r in namesakes
                    ],
                    "message": f"{len(namesakes)} different checks are named {name}. All are "
                    "called, and a probe that fails cannot say which did.",
                    "fix": "Give each check its own name.",
                }
            )
    return planned, conflicts


def _duplicates(
    noun: str,
    registrations: Sequence[IndexRegistration | LifespanRegistration | CheckRegistration],
    effect: str,
) -> Iterator[Conflict]:
    for repeats in group_equal(registrations):
        if len(repeats) > 1:
            name = repeats[0].name
            text = f"The {noun} {name} is registered {len(repeats)} times in the same way. {effect}"
            yield duplicate(f"duplicate-{noun}", name, name, repeats, text)
