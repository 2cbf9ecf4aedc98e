"""Decides which lifespans, health checks and runnables are used, and reports their conflicts."""

from collections.abc import Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.registry.registrations import (
    CheckRegistration,
    LifespanRegistration,
    RunnableRegistration,
)
from pilothouse.registry.repeats import group_by, without_duplicates
from pilothouse.reports.snapshot import Conflict


def plan_lifespans(
    registrations: Sequence[LifespanRegistration],
) -> tuple[list[LifespanRegistration], list[Conflict]]:
    return without_duplicates("lifespan", registrations, "It is entered once.")


def plan_checks(
    registrations: Sequence[CheckRegistration],
) -> tuple[list[CheckRegistration], list[Conflict]]:
    """Checks that share a name are all called, since leaving one out would hide a failure."""
    planned, conflicts = without_duplicates("check", registrations, "It is called once.")
    groups = group_by(planned, lambda r: r.name).values()
    return planned, conflicts + [_shared_check_name(group) for group in groups if len(group) > 1]


def plan_runnables(
    registrations: Sequence[RunnableRegistration],
) -> tuple[list[RunnableRegistration], list[Conflict]]:
    """Runnables that share a name all run, since no pause or history depends on the name."""
    planned, conflicts = without_duplicates("runnable", registrations, "It runs once.")
    groups = group_by(planned, lambda r: r.name).values()
    return planned, conflicts + [_shared_runnable_name(group) for group in groups if len(group) > 1]


def _shared_check_name(checks: list[CheckRegistration]) -> Conflict:
    return {
        "code": "shared-check-name",
        "severity": "warning",
        "subject": checks[0].name,
        "claimants": [r.source.claimant(handler_name(r.check), serving=True) for r in checks],
        "message": f"{len(checks)} different checks are named {checks[0].name}. All are called, "
        "but a failing probe cannot say which of them failed.",
        "fix": "Give each check its own name.",
    }


def _shared_runnable_name(runnables: list[RunnableRegistration]) -> Conflict:
    first, *others = runnables
    differs = {
        "function": any(other.run != first.run for other in others),
        "leader_only": any(other.leader_only != first.leader_only for other in others),
    }
    return {
        "code": "shared-runnable-name",
        "severity": "warning",
        "subject": first.name,
        "claimants": [r.source.claimant(handler_name(r.run), serving=True) for r in runnables],
        "message": f"{len(runnables)} runnables are named {first.name}, and differ in: "
        f"{', '.join(filter(differs.get, differs))}. All run. They write as one field manager, so "
        "if two apply the same object, each removes the other's fields.",
        "fix": "Give each runnable its own name. If only one should run, remove the others.",
    }
