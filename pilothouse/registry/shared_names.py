"""Reports indexes, health checks and runnables that share a name but are not the same."""

from collections.abc import Iterator, Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.registry.registrations import (
    CheckRegistration,
    IndexRegistration,
    RunnableRegistration,
)
from pilothouse.registry.repeats import differences, distinct
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Conflict


def index_name_clashes(indexes: Sequence[IndexRegistration]) -> Iterator[Conflict]:
    for (kind, name), group in group_by(distinct(indexes), lambda r: (r.kind, r.name)).items():
        if len(group) > 1:
            yield {
                "code": "index-name-clash",
                "severity": "error",
                "subject": f"{kind.kind} {name}",
                "claimants": [
                    r.source.claimant(handler_name(r.keys), serving=r is group[0]) for r in group
                ],
                "message": f"{len(group)} indexes of {kind} are named {name}, with different "
                "functions. Every list by that name uses the first.",
                "fix": "Give each index its own name.",
            }


def shared_check_names(checks: Sequence[CheckRegistration]) -> Iterator[Conflict]:
    """Report checks that share a name. All are called, as skipping one could hide a failure."""
    for name, group in group_by(distinct(checks), lambda r: r.name).items():
        if len(group) > 1:
            yield {
                "code": "shared-check-name",
                "severity": "warning",
                "subject": name,
                "claimants": [
                    r.source.claimant(handler_name(r.check), serving=True) for r in group
                ],
                "message": f"{len(group)} different checks are named {name}. All are called, "
                "but a failing probe cannot say which of them failed.",
                "fix": "Give each check its own name.",
            }


def shared_runnable_names(runnables: Sequence[RunnableRegistration]) -> Iterator[Conflict]:
    """Report runnables that share a name. All run, as no pause or history depends on the name."""
    for name, group in group_by(distinct(runnables), lambda r: r.name).items():
        if len(group) > 1:
            yield {
                "code": "shared-runnable-name",
                "severity": "warning",
                "subject": name,
                "claimants": [r.source.claimant(handler_name(r.run), serving=True) for r in group],
                "message": f"{len(group)} runnables are named {name}, and differ in: "
                f"{differences(group)}. All run. They write as one field manager, so if two apply "
                "the same object, each removes the other's fields.",
                "fix": "Give each runnable its own name. If only one should run, remove the "
                "others.",
            }
