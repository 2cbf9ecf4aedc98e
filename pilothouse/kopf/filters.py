"""Evaluates a handler's filters as kopf does, but never calls a filter that is a callback."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from pilothouse.kopf.internals.handling import differs
from pilothouse.registry.kopf_filters import KopfFilter, Presence
from pilothouse.registry.kopf_handlers import KopfHandler

CHANGE_TYPES = ("create", "update", "delete", "resume", "field")  # These handlers run for a change.
BACKGROUND_TYPES = ("timer", "daemon")
CHANGE_REASONS = ("create", "update", "delete", "resume")  # The changes that call handlers.
_MISSING = object()


class Verdict(NamedTuple):
    """The result of a handler's filters for one object. It holds none of the object's values."""

    # `returned-false` and `raised` are the results of a callback.
    result: Literal[
        "accepted", "missing", "present", "different", "unchanged", "returned-false", "raised"
    ]
    position: int = 0  # The index, in the handler's `conditions`, of the filter that failed.
    reason: str = ""  # kopf's reason for the change that was evaluated, if any.

    @property
    def is_accepted(self) -> bool:
        return self.result == "accepted"


ACCEPTED = Verdict("accepted")


def is_for(handler: KopfHandler, change: Any) -> bool:
    """Return whether kopf considers the handler for a change, before it applies any filter.

    `change` is an `ObjectChange`, or kopf's own cause.
    """
    reason = str(change.reason)
    if reason not in CHANGE_REASONS:
        return False
    if handler.type == "resume":
        return bool(change.initial and (reason != "delete" or handler.original.deleted))
    return handler.type in (reason, "field")


def judge_change(handlers: Sequence[KopfHandler], cause: Any) -> dict[int, Verdict]:
    """Return the verdict of each handler that kopf considers for the cause, by its `id()`."""
    reason = str(cause.reason)
    if reason not in CHANGE_REASONS:
        return {}
    return {
        id(each.original): judge(each, cause.body, (cause.old, cause.new))._replace(reason=reason)
        for each in handlers
        if is_for(each, cause)
    }


def unwanted_work(
    handlers: Sequence[KopfHandler], failed: Mapping[str, Any], cause: Any
) -> set[str]:
    """Return the ids of the failed handlers that no longer match the object.

    `failed` maps each handler's id to the `CallPurpose` of its failed call.
    """
    return {
        name
        for name, (original, reason, old) in failed.items()
        for handler in handlers
        if handler.original is original and not _is_still_wanted(handler, reason, old, cause)
    }


def _is_still_wanted(handler: KopfHandler, reason: Any, old: Any, now: Any) -> bool:
    """Return whether the filters would accept a change from `old` to the object's current state.

    `now` is the cause of the current pass, and `reason` is that of the earlier change.
    """
    if now.deleted != (str(reason) == "delete"):
        return False
    if str(reason) == "update" and handler.type != "resume" and not differs(old, now.new):
        return False
    return judge(handler, now.body, (old, now.new)).is_accepted


def judge(
    handler: KopfHandler, body: Mapping[str, Any], change: tuple[Any, Any] | None = None
) -> Verdict:
    """Return the verdict of the first filter that fails, or `ACCEPTED`.

    `change` is the object's state before and after a change.
    """
    path = handler.original.field or ()
    for position, condition in enumerate(handler.conditions):
        if condition.subject in ("label", "annotation"):
            values = [_at(body, ("metadata", f"{condition.subject}s", condition.key))]
        elif condition.subject == "when":
            continue
        elif change is None:
            values = [_at(body, path)]
        else:
            old, new = (_at(state, path) for state in change)
            if handler.original.field_needs_change and old == new:
                return Verdict("unchanged", position)
            values = {"field": [new, old], "old": [old], "new": [new]}[condition.subject]
        if not (condition.is_callback or any(_accepts(condition, each) for each in values)):
            if condition.wanted is Presence.ABSENT:
                return Verdict("present", position)
            return Verdict("missing" if values[0] is _MISSING else "different", position)
    return ACCEPTED


def _accepts(condition: KopfFilter, value: object) -> bool:
    if condition.wanted is Presence.ABSENT:
        return value is _MISSING
    if condition.wanted is Presence.PRESENT or condition.wanted is None:
        return value is not _MISSING
    return bool(condition.wanted == value)


def _at(state: Any, path: Sequence[str]) -> object:
    for key in path:
        if not isinstance(state, Mapping) or key not in state:
            return _MISSING
        state = state[key]
    return state
