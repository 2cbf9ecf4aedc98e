"""Reads what an object's status says about its health. It keeps no history, and never raises."""

from pilothouse.health.built_in import READERS
from pilothouse.health.problems import Problem
from pilothouse.health.readings import NOTHING_SAID, Reading, condition_problem, status_of
from pilothouse.kube.conditions import as_map, conditions_by_type, is_behind, time_in
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.kube.managed_fields import last_write

READY_CONDITIONS = ("Ready", "Available")
# Ansible operators set the condition Failure.
FAILURE_CONDITIONS = ("Stalled", "Degraded", "Failed", "Failure")
# An object needs no more work if one of these is a true condition, or is the reason of Ready.
_AT_REST = ("Complete", "Completed", "Succeeded", "Suspended", "Paused")


def may_say_something(kind: Kind, json: bytes) -> bool:
    """Return False if the status cannot affect health, so that the object need not be parsed."""
    return b'"conditions"' in json or b'"observedGeneration"' in json or group_kind(kind) in READERS


def read_status(kind: Kind, obj: Object, *, may_be_behind: bool = True) -> Reading:
    status, conditions = as_map(obj.get("status")), conditions_by_type(obj)
    if reader := READERS.get(group_kind(kind)):
        reading = reader(as_map(obj.get("spec")), status, conditions)
        if kind.group == "apps" and not (conditions or "observedGeneration" in status):
            reading = reading._replace(is_unreported=True)
    else:
        reading = _read_conditions(conditions) if conditions else NOTHING_SAID
    if not may_be_behind or not is_behind(obj) or _has_no_work(reading, conditions):
        return reading
    # The status describes an earlier spec, so a failure in it may already have been fixed.
    earlier = tuple(each._replace(health="progressing") for each in reading.problems)
    edited_at = last_write(obj, with_status=False)
    behind = Problem(
        "not-observed",
        "progressing",
        "Its operator has not reported on the latest spec: observedGeneration is behind the "
        "generation.",
        edited_at,
        is_unanswered=last_report(obj) <= edited_at,
        paths=("status.observedGeneration",),
    )
    return Reading((behind, *earlier))


def _read_conditions(conditions: dict[str, Object]) -> Reading:
    failures = [name for name in FAILURE_CONDITIONS if status_of(conditions, name) == "True"]
    problems = [condition_problem(conditions[name], "degraded") for name in failures]
    says_ready = any(status_of(conditions, name) == "True" for name in READY_CONDITIONS)
    if _says_at_rest(conditions) and not failures:
        return Reading(says_ready=True, is_at_rest=not says_ready)
    for name, statuses in (
        ("Ready", ("False", "Unknown")),
        ("Available", ("False",)),
        ("Reconciling", ("True",)),
        # Some kinds, like Deployment, leave Progressing true after they have become available.
        ("Progressing", () if says_ready else ("True",)),
    ):
        if status_of(conditions, name) in statuses:
            problems.append(condition_problem(conditions[name], "progressing"))
    return Reading(tuple(problems), says_ready and not problems, has_ended="Failed" in failures)


def _says_at_rest(conditions: dict[str, Object]) -> bool:
    ready = conditions.get("Ready", {})
    is_reason = ready.get("status") != "True" and ready.get("reason") in _AT_REST
    return is_reason or any(status_of(conditions, name) == "True" for name in _AT_REST)


def _has_no_work(reading: Reading, conditions: dict[str, Object]) -> bool:
    return reading.is_at_rest or reading.has_ended or _says_at_rest(conditions)


def last_report(obj: Object) -> float:
    """Return when the status was last written, going by managedFields and the conditions."""
    entries = obj["metadata"].get("managedFields") or ()
    times = [each.get("time") for each in entries if each.get("subresource") == "status"]
    times += [each.get("lastTransitionTime") for each in conditions_by_type(obj).values()]
    return max((time_in(each) or 0 for each in times), default=0)


def created_at(obj: Object) -> float:
    return time_in(obj["metadata"].get("creationTimestamp")) or 0
