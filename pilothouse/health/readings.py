"""Defines `Reading`, which is what an object's status says, and how a condition is worded."""

from typing import NamedTuple

from pilothouse.health.problems import Problem, sentence
from pilothouse.kube.conditions import describe_condition
from pilothouse.kube.kind import Object
from pilothouse.reports.health import Health


class Reading(NamedTuple):
    problems: tuple[Problem, ...] = ()
    says_ready: bool = False  # The status states that the object works. Silence does not count.
    is_at_rest: bool = False  # It has finished or is suspended, so its children do not matter.
    is_working: bool = False  # It is a Job that is running.
    has_ended: bool = False  # It has failed for good, so a newer sibling takes its place.
    is_unreported: bool = False  # No controller has written its status.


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
