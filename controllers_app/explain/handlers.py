"""Adds the calls and runs that are stored in history to the answers about kopf's handlers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import QuerySet

from controllers_app.explain.targets import Target
from controllers_app.fleet.object_health import run_ids
from controllers_app.models import Controller, Reconcile
from core_app.times import from_epoch
from pilothouse.reports.explanations import CallOutcome, HandlerAnswer, Handlers
from pilothouse.reports.records import Task

# A timer can leave thousands of runs a day, so only this many of an object's runs are searched.
LATEST_RUNS = 300
FIRST_RUNS = 20  # The object's first runs are searched too, for the calls of create handlers.
# The triggers of the runs in which each type of handler is called.
_TRIGGERS = {
    "create": {"created"},
    "update": {"updated"},
    "field": {"created", "updated"},
    "delete": {"deleted"},
    "resume": {"startup"},
    "timer": {"period"},
    "daemon": {"daemon"},
}
_ENDINGS = {
    "ok": "succeeded",
    "failed": "failed",
    "waiting": "asked to wait",
    "unfinished": "left sub-handlers to finish",
}
_NO_REPLY = "No manager has said what kopf is doing with it."


@dataclass(frozen=True)
class Call:
    at: datetime
    outcome: CallOutcome
    error: str
    run: int | None  # The id of the call's run, or None if that run is not stored.

    @property
    def ending(self) -> str:
        return ending_of(self.outcome)


@dataclass(frozen=True)
class HandlerRow:
    answer: HandlerAnswer
    last_call: Call | None


def ending_of(outcome: str) -> str:
    """Return how a call ended, as the words that follow "The call"."""
    return _ENDINGS.get(outcome, outcome)


def handlers_from_reply(
    controller: Controller, target: Target, replied: Handlers
) -> list[HandlerRow]:
    """Link the calls in a manager's reply to their runs, and look up earlier calls in history."""
    answers, subject = replied["items"], (controller.pk, target.namespace, target.name)
    calls = [each["last_call"] for each in answers]
    ids = run_ids((*subject, call["at"]) for call in calls if call and call["is_run"])
    earlier = _runs_of(controller, target, replied["uid"])
    history = _History(earlier.filter(started_at__lt=from_epoch(replied["noted_since"])), answers)
    rows = []
    for answer, call in zip(answers, calls, strict=True):
        known = None
        if call:
            run = ids.get((*subject, call["at"]))
            known = Call(from_epoch(call["at"]), call["outcome"], call["error"], run)
        if not (call and call["is_run"]):
            known = history.last_call(answer, ended_by=known.at if known else None) or known
        rows.append(HandlerRow(answer, known))
    return rows


def handlers_from_history(controller: Controller, target: Target, uid: str) -> list[HandlerRow]:
    """List the controller's handlers with their last calls, when no manager has replied."""
    answers: list[HandlerAnswer] = [
        {
            "id": each["id"],
            "type": each["type"],
            "parent": None,
            "source": f"{each['file']}:{each['line']}",
            "filters": each["filters"],
            "state": "unknown",
            "message": _NO_REPLY,
            "next_at": None,
            "last_call": None,
        }
        for each in controller.handlers
    ]
    history = _History(_runs_of(controller, target, uid), answers)
    return [HandlerRow(each, history.last_call(each)) for each in answers]


def _runs_of(controller: Controller, target: Target, uid: str) -> QuerySet[Reconcile]:
    runs = Reconcile.objects.filter(
        controller=controller, namespace=target.namespace, name=target.name, uid=uid
    )
    return runs.only("started_at", "duration_ms", "waiting", "triggers", "tasks")


class _History:
    """Finds calls among an object's runs. The runs are read once, and only if they are needed."""

    def __init__(self, runs: QuerySet[Reconcile], handlers: Sequence[HandlerAnswer]) -> None:
        self._latest, self._first = runs[:LATEST_RUNS], runs.reverse()[:FIRST_RUNS]
        self._ids = Counter(each["id"] for each in handlers)
        self._sources = {(each["id"], each["source"]) for each in handlers}

    def last_call(self, handler: HandlerAnswer, ended_by: datetime | None = None) -> Call | None:
        """Return the handler's last stored call.

        `ended_by` is the time of a call that the manager knows of. A stored call that ended before
        that time is not the last one, so None is returned.
        """
        found = next(self._calls(handler, list(self._latest)), None)
        if not found and handler["type"] == "create" and len(self._latest) == LATEST_RUNS:
            # Only a success counts here. A failure may have been retried in one of the runs between
            # the first and the latest, which are not searched.
            calls = self._calls(handler, list(self._first))
            found = next(((run, task) for run, task in calls if task["result"] == "ok"), None)
        if not found:
            return None
        run, task = found
        if ended_by and run.started_at + timedelta(milliseconds=run.duration_ms + 1000) < ended_by:
            return None
        return Call(run.started_at, _outcome(run, task), task["message"], run.pk)

    def _calls(
        self, handler: HandlerAnswer, runs: Sequence[Reconcile]
    ) -> Iterator[tuple[Reconcile, Task]]:
        for run in runs:
            for task in reversed(run.tasks):
                if task["name"] == handler["id"] and self._is_its_call(handler, run, task):
                    yield run, task

    def _is_its_call(self, handler: HandlerAnswer, run: Reconcile, task: Task) -> bool:
        """Return whether the task is a call of this handler.

        Handlers that share an id are told apart by the run's triggers and by their source lines.
        """
        if self._ids[handler["id"]] == 1:
            return True
        if _TRIGGERS.get(handler["type"], set()).isdisjoint(each["type"] for each in run.triggers):
            return False
        # A deploy may have moved the handler, so a task is ruled out only if its source line is
        # that of another handler.
        source = task.get("source", "")
        return source == handler["source"] or (handler["id"], source) not in self._sources


def _outcome(run: Reconcile, task: Task) -> CallOutcome:
    if task["result"] == "failed":
        return "waiting" if run.waiting else "failed"
    return "unfinished" if task["result"] == "running" else "ok"
