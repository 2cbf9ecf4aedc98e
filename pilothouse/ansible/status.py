"""Writes the Running, Successful and Failure conditions, as the Operator SDK does."""

from collections.abc import Sequence

from pilothouse.client import patches
from pilothouse.client.run_context import RunContext
from pilothouse.kube.kind import Object
from pilothouse.masking.masks import mask
from pilothouse.reports.text import clip

_LONGEST_MESSAGE = 32_000  # The schema of the standard Condition allows 32,768.


def started() -> list[Object]:
    return [
        _condition("Running", True, "Running", "Running reconciliation"),
        _set_false("Successful"),
    ]


def succeeded(result: Object) -> list[Object]:
    return [
        _condition("Running", True, "Successful", "Awaiting next reconciliation", result),
        _condition("Successful", True, "Successful", "Last reconciliation succeeded"),
        _condition("Failure", False),
    ]


def failed(message: str, result: Object) -> list[Object]:
    return [
        _set_false("Running"),
        _condition("Failure", True, "Failed", message, result),
        _condition("Successful", False),
    ]


def could_not_run(message: str) -> list[Object]:
    return [
        _set_false("Running"),
        _set_false("Successful"),
        _condition("Failure", True, "Failed", message),
    ]


def _condition(
    name: str, status: bool, reason: str = "", message: str = "", result: Object | None = None
) -> Object:
    condition: Object = {"type": name, "status": str(status), "reason": reason}
    condition["message"] = clip(mask(message), _LONGEST_MESSAGE)
    return condition | {"ansibleResult": result} if result else condition


def _set_false(name: str) -> Object:
    """Return a change that sets an existing condition to False, and keeps its other fields."""
    return {"type": name, "status": "False"}


async def write_conditions(run: RunContext, obj: Object, changes: Sequence[Object]) -> Object:
    """Apply changes to the conditions. The role's own conditions and status fields are kept."""

    def make_patch(current: Object) -> Object | None:
        before = (current.get("status") or {}).get("conditions")
        conditions = list(before) if isinstance(before, list) else []
        for change in changes:
            _apply(conditions, change)
        return None if conditions == before else {"status": {"conditions": conditions}}

    return await patches.edit(run.session, obj, make_patch, status=True)


def _apply(conditions: list[Object], change: Object) -> None:
    """Apply one change. A change with no `reason` only edits a condition that already exists."""
    old = next(
        (c for c in conditions if isinstance(c, dict) and c.get("type") == change["type"]), None
    )
    if old is None:
        if "reason" in change:
            conditions.append(change | {"lastTransitionTime": patches.timestamp()})
        return
    new = dict(change) if "reason" in change else old | change
    new["lastTransitionTime"] = patches.transition_time(old, new)
    conditions[conditions.index(old)] = new
