"""Describes which filter of a handler rejected an object. It never quotes the object's values."""

from pilothouse.handlers.signatures import handler_name
from pilothouse.kopf.filters import Verdict
from pilothouse.registry.kopf_filters import KopfFilter
from pilothouse.registry.kopf_handlers import KopfHandler

CHANGE_NAMES = {
    "create": "the object's creation",
    "update": "the last edit",
    "delete": "the object's deletion",
    "resume": "the manager's start",
}
_SUBJECTS = {"old": "old value of", "new": "new value of"}
_NOW = {"missing": "is missing", "present": "is present", "different": "has another value"}
_THEN = {"missing": "was missing", "present": "was present", "different": "did not match"}


def why_filtered_out(handler: KopfHandler, verdict: Verdict) -> str:
    """Return a sentence about the filter that failed.

    If the verdict has a `reason`, the sentence is about that change. Otherwise it is about the
    object's current state.
    """
    condition, change = handler.conditions[verdict.position], CHANGE_NAMES.get(verdict.reason)
    if verdict.result == "unchanged":
        return f"The field `{condition.key}` did not change in {CHANGE_NAMES['update']}."
    if verdict.result == "returned-false":
        when = f"for {change}" if change else "when kopf last called it"
        return f"{callback_name(condition)} returned false {when}."
    fact = f"{_subject(condition)} {(_THEN if change else _NOW)[verdict.result]}"
    opening = f"At {change}, the" if change else "The"
    return f"{opening} {fact}. Its filter is `{condition}`."


def callback_name(condition: KopfFilter) -> str:
    name = handler_name(condition.wanted)
    if condition.subject == "when":
        return f"Its `when` callback `{name}`"
    return f"Its callback `{name}` for the {_subject(condition)}"


def _subject(condition: KopfFilter) -> str:
    return f"{_SUBJECTS.get(condition.subject, condition.subject)} `{condition.key}`"
