"""Asks the managers about one object, and answers with the fields of the API's `explain/`."""

from collections.abc import Mapping, Sequence
from typing import Any

from pilothouse.kube.kind import Key
from pilothouse.reports.explanations import (
    UNRECONCILED_STATES,
    Answer,
    HandlerAnswer,
    Question,
    Reply,
)
from pilothouse.reports.health import WORST_FIRST, HealthAnswer, Reason, Wrote
from pilothouse.reports.records import Identity, ReconcileRecord
from pilothouse.runtime import ManagerThread
from pilothouse.testing.findings import catch_up
from pilothouse.testing.settling import eventually

LastRuns = Mapping[tuple[str, Key], ReconcileRecord]  # By controller and object.

_TIMEOUT = 30
_HEALTH_LISTS = "unasked", "children", "conditions", "events", "unchecked"


def explain(
    threads: Sequence[ManagerThread], target: Identity, last_runs: LastRuns
) -> dict[str, Any]:
    __tracebackhide__ = True
    replies = [(thread.operator, _ask(thread, target)) for thread in threads]
    if all(reply["exists"] is None for _, reply in replies):
        raise AssertionError(f"No running manager watches or has used the kind {target['kind']}.")
    results = [
        {"operator": operator, **target, **_result(answer, reply, target, last_runs)}
        for operator, reply in replies
        for answer in reply["answers"]
    ]
    results.sort(key=lambda each: (each["state"] in UNRECONCILED_STATES, not each["last_run"]))
    judged = [each for _, reply in replies for each in reply["health"]]
    reasons = {(r["code"], r["message"]): r for each in judged for r in each["reasons"]}
    worst_first = sorted(reasons.values(), key=lambda each: WORST_FIRST.index(each["health"]))
    return {
        **target,
        "health": min((each["health"] for each in judged), key=WORST_FIRST.index, default=None),
        "reasons": [_reason(each) for each in worst_first],
        "results": results,
    }


def _ask(thread: ManagerThread, target: Identity) -> Reply:
    question: Question = {
        "type": "explain",
        "kinds": [(target["api_version"], target["kind"])],
        "namespace": target["namespace"],
        "name": target["name"],
        "own_only": False,
    }

    def complete_reply() -> Reply | None:
        """Return the manager's reply, or None if the manager could not look the object up in time.

        It waits less than a second for the API server, which can take longer on a busy machine.
        """
        reply = thread.ask(question).result(_TIMEOUT)
        return None if reply["exists"] is None and reply["answers"] else reply

    catch_up(thread)
    return eventually(complete_reply, timeout=_TIMEOUT, what="the manager can look the object up")


def _result(answer: Answer, reply: Reply, target: Identity, last_runs: LastRuns) -> dict[str, Any]:
    controller, handlers = answer["controller"], answer["handlers"]
    reconciled = answer["owner"] or target
    run = last_runs.get((controller, (reconciled["namespace"], reconciled["name"])))
    last_run = None
    if run and (run["kind"] == reconciled["kind"]):
        last_run = {
            "started_at": run["started_at"],
            "outcome": run["outcome"],
            "error": run["error"],
        }
    # The health of a child object is listed under an empty controller name.
    judged = {each["controller"]: each for each in reply["health"]}
    return {
        **answer,
        **_health(judged.get(controller) or judged.get("")),
        "last_run": last_run,
        "handlers": [_handler(each) for each in handlers["items"]] if handlers else [],
    }


def _health(judged: HealthAnswer | None) -> dict[str, Any]:
    if judged is None:
        empty: dict[str, Any] = {name: [] for name in _HEALTH_LISTS}
        return {"health": None, "reasons": [], "last_edit": None, **empty}
    edit = judged["last_edit"]
    return {
        "health": judged["health"],
        "reasons": [_reason(each) for each in judged["reasons"]],
        "last_edit": edit and {**edit, "wrote": [_wrote(each) for each in edit["wrote"]]},
        "unasked": [_wrote(each) for each in judged["unasked"]],
        "children": judged["children"],
        "conditions": judged["conditions"],
        "events": judged["events"],
        "unchecked": judged["unchecked"],
    }


def _reason(reason: Reason) -> dict[str, Any]:
    return _without(reason, "run_at")


def _wrote(wrote: Wrote) -> dict[str, Any]:
    return {**_without(wrote, "run_at"), "at": wrote["run_at"]}


def _handler(handler: HandlerAnswer) -> dict[str, Any]:
    return {
        **_without(handler, "parent", "source"),
        "parent_id": handler["parent"],
        "location": handler["source"],
        "last_call": handler["last_call"] and _without(handler["last_call"], "is_run"),
    }


def _without(fields: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}
