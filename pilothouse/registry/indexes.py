"""Which runnables run, given all that were registered."""

from collections.abc import Sequence

from pilothouse.handlers.signatures import handler_name
from pilothouse.registry.registrations import RunnableRegistration
from pilothouse.registry.repeats import duplicate, group_by, group_equal
from pilothouse.reports.snapshot import Conflict


def plan_runnables(
    registrations: Sequence[RunnableRegistration],
) -> tuple[list[RunnableRegistration], list[Conflict]]:
    """Runnables that share a name all run, since no pause or history depends on the name."""
    groups = group_equal(registrations)
    planned = [first for first, *_ in groups]
    conflicts = [_duplicate(repeats) for repeats in groups if len(repeats) > 1]
    by_name = group_by(planned, lambda r: r.name).values()
    conflicts += (_shared_name(namesakes) for namesakes in by_name if len(namesakes) > 1)
    return planned, conflicts


def _duplicate(repeats: list[RunnableRegistration]) -> Conflict:
    first = repeats[0]
    text = (
        f"The runnable {first.name} is registered {len(repeats)} times with the same "
        "function and options. It runs once."
    )
    return duplicate("duplicate-runnable", first.name, handler_name(first.run), repeats, text)


def _shared_name(namesakes: list[RunnableRegistration]) -> Conflict:
    first, *others = namesakes
    differs = {
        "function": any(other.run != first.run for other in others),
        "leader_only": any(other.leader_only != first.leader_only for other in others),
    }
    return {
        "code": "shared-runnable-name",
        "severity": "warning",
        "subject": first.name,
        "claimants": [r.source.claimant(handler_name(r.run), serving=True) for r in namesakes],
        "message": f"{len(namesakes)} runnables are named {first.name}, and differ in: "
        f"{', '.join(filter(differs.get, differs))}. All run. They write as one field manager, so "
        "if two apply the same object, each removes the other's fields.",
        "fix": "Give each runnable its own name. If only one should run, remove the others.",
    }
