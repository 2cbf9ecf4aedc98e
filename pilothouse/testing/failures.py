"""Finds the objects whose last run failed, and describes them for a failed assertion."""

import textwrap
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from pilothouse.client.journal import FAILED_TASKS
from pilothouse.kube.kind import Key
from pilothouse.reports.records import ReconcileRecord
from pilothouse.reports.text import clip, clip_middle, counted, object_key

if TYPE_CHECKING:
    from pilothouse.runtime.runtime import Runtime

_MAX_SHOWN = 3
_LONGEST_TRACEBACK = 4000


class Failure(NamedTuple):
    controller: str
    kind: str
    key: Key
    error: str
    handler: str = ""  # The id of the kopf handler that failed.


def current_failures(runtime: "Runtime") -> Iterator[Failure]:
    """Yield the failures that no later run has cleared. A wait is not a failure."""
    for name, activity in runtime.activities.items():
        kind = activity.registration.kind.kind
        for key, first in activity.streaks.items():
            for streak in (first, *first.others):
                if not streak.is_waiting:
                    error = streak.error.removeprefix(f"{streak.handler}: ")
                    yield Failure(name, kind, key, error, streak.handler)


class FailureLog:
    """Keeps the tracebacks of failed runs, and the failures of deleted objects.

    A manager remembers neither, so they are taken from the runs' records.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Each manager adds records from its own thread.
        self._tracebacks: dict[tuple[str, Key, str], str] = {}  # By controller, object and error.
        self._final: dict[tuple[str, Key], Failure] = {}

    def add(self, run: ReconcileRecord) -> None:
        controller, key = run["controller"], (run["namespace"], run["name"])
        handler = run["triggers"][0].get("handler", "") if run["triggers"] else ""
        with self._lock:
            if run["error"] and not run["waiting"]:
                self._tracebacks[controller, key, run["error"]] = _traceback_of(run)
            if run["outcome"] == "terminal" and _is_for_deletion(run, is_kopf=bool(handler)):
                failed = (each["name"] for each in run["tasks"] if each["message"] == run["error"])
                failure = Failure(controller, run["kind"], key, run["error"], next(failed, ""))
                self._final[controller, key] = failure
            # kopf removes its finalizer in a later run, which does not clear the handler's failure.
            elif (earlier := self._final.get((controller, key))) and not earlier.handler:
                del self._final[controller, key]

    def take_final(self) -> list[Failure]:
        """Return and forget the terminal errors of deleted objects.

        No later run can clear such a failure, so it is reported only once.
        """
        with self._lock:
            taken, self._final = self._final, {}
        return list(taken.values())

    def describe(self, failures: Sequence[Failure]) -> str:
        failures = sorted(set(failures))
        parts = [self._describe_one(each) for each in failures[:_MAX_SHOWN]]
        if left_out := len(failures[_MAX_SHOWN:]):
            parts.append(f"This leaves out {counted(left_out, 'more failure')}.")
        return "\n\n".join(parts)

    def _describe_one(self, failure: Failure) -> str:
        who = f"The controller {failure.controller}"
        if failure.handler:
            who = f"The handler {failure.handler} of the controller {failure.controller}"
        subject = f"{failure.kind} {object_key(*failure.key)}"
        traceback = self._tracebacks.get((failure.controller, failure.key, failure.error), "")
        details = textwrap.indent(clip_middle(traceback, _LONGEST_TRACEBACK), "    ")
        return f"{who} failed on {subject}: {clip(failure.error, 1000)}\n{details}".rstrip()


def _is_for_deletion(run: ReconcileRecord, *, is_kopf: bool) -> bool:
    """Return whether the run was for the object's deletion.

    kopf calls delete handlers while the object exists, and removes its finalizer even if they fail.
    """
    return run["absent"] or (is_kopf and any(each["type"] == "deleted" for each in run["triggers"]))


def _traceback_of(run: ReconcileRecord) -> str:
    """Return the run's traceback. For a playbook, return the locations of its failed tasks."""
    if 'File "' in run["traceback"]:
        return run["traceback"]
    failed = (each for each in run["tasks"] if each["result"] in FAILED_TASKS)
    return "\n".join(f"{each['source']}: {each['name']}" for each in failed if each.get("source"))
