"""Defines `Reading`, which is what an object's status says about its health."""

from typing import NamedTuple

from pilothouse.health.problems import Problem, sentence
from pilothouse.kube.conditions import describe_condition
from pilothouse.kube.kind import Object
from pilothouse.reports.health import Health


class Reading(NamedTuple):
    problems: tuple[Problem, ...] = ()
    says_ready: bool = False  # The status explicitly says that the object works.
    is_at_rest: bool = False  # The object is finished or suspended, so its children are ignored.
    is_working: bool = False  # The object is a running Job.
    has_ended: bool = False  # The object has failed permanently, so a newer sibling can replace it.
    is_unreported: bool = False  # No controller has written the object's status.


NOTHING_SAID = Reading()
READY = Reading(says_ready=True)
AT_REST = Reading(says_ready=True, is_at_rest=True)


def condition_problem(condition: Object, health: Health) -> Problem:
    shown = describe_condition(condition)
    reason = f" ({shown['reason']})" if shown["reason"] else ""
    message = f": {shown['message']}" if shown["message"] else ""
    return Problem(
        "not-ready",
        health,
        sentence(f"{shown['type']} is {shown['status']}{reason}{message}"),
        shown["changed_at"] or 0,
        cause=f"{shown['type']} {shown['reason']}",
        paths=("status.conditions",),
    )


def status_of(conditions: dict[str, Object], name: str) -> object:
    return conditions.get(name, {}).get("status")
