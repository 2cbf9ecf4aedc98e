"""Reads an operator's progress from an object's status, by Kubernetes' conventions."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from pilothouse.kube.kind import Object

# An object that gives one of these as a true condition, or as Ready's reason, needs no more work.
_AT_REST = ("Complete", "Completed", "Succeeded", "Suspended", "Paused")


class Progress(NamedTuple):
    observed: int | None  # the generation that its operator last reported on
    is_behind: bool | None  # None if the status has no observed generation
    is_ready: bool | None  # None with no Ready condition, or if no more work is needed
    ready_changed_at: float | None


def progress_of(obj: Object) -> Progress:
    status = _map(obj.get("status"))
    listed = status.get("conditions")
    conditions = [_map(each) for each in listed] if isinstance(listed, list) else []
    ready = next((each for each in conditions if each.get("type") == "Ready"), {})
    claims = [each.get("type") for each in conditions if each.get("status") == "True"]
    # Only a built-in kind's `phase` has a known meaning.
    is_pod = (obj.get("apiVersion"), obj.get("kind")) == ("v1", "Pod")
    has_ended = is_pod and status.get("phase") in ("Succeeded", "Failed")
    if has_ended or any(each in _AT_REST for each in (*claims, ready.get("reason"))):
        return Progress(None, None, None, None)
    # Other conditions are often set once, so their observedGeneration is stale.
    observed = status.get("observedGeneration", ready.get("observedGeneration"))
    observed = observed if type(observed) is int else None
    changed_at = None
    with suppress(TypeError, ValueError):
        changed_at = datetime.fromisoformat(ready.get("lastTransitionTime", "")).timestamp()
    return Progress(
        observed,
        None if observed is None else observed < obj["metadata"].get("generation", 0),
        {"True": True, "False": False}.get(str(ready.get("status"))),
        changed_at,
    )


def _map(value: object) -> Object:
    return value if isinstance(value, dict) else {}
