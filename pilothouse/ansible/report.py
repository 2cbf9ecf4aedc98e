"""Turns a playbook's events into the tasks of the run's journal, and into its outcome."""

import contextvars
import logging
from collections import deque
from typing import NamedTuple

from pilothouse.ansible.events import Event, RecapEvent, TaskEvent
from pilothouse.client.journal import FAILED_TASKS, Journal
from pilothouse.kube.kind import Object
from pilothouse.masking.masks import mask
from pilothouse.reports.records import MAX_TASKS, Task
from pilothouse.reports.text import clip

log = logging.getLogger("pilothouse.ansible")


class Failure(NamedTuple):
    host: str
    task: Task
    message: str  # This is for the object's status, and may be longer than the task's message.


class Report:
    """Collects one playbook's events. Tasks are added at once, so an interrupted run shows them."""

    def __init__(self, journal: Journal) -> None:
        self.requeue_after: str | None = None
        self._journal = journal
        self._failures: deque[Failure] = deque(maxlen=MAX_TASKS)
        self._errors: deque[str] = deque(maxlen=20)
        self._recap: RecapEvent | None = None
        self._status: int | None = None

    def add(self, event: Event) -> None:
        match event["type"]:
            case "task":
                self._add_task(event)
            case "recap":
                self._add_recap(event)
            case "exit":
                self._status = event["status"]
            case "requeue":
                self.requeue_after = event["text"]
            case "error":
                self._errors.append(event["text"])
            case "debug":
                log.info(event["text"])
            case "warning":
                log.warning(event["text"])
            case "output":
                # The output quotes whole objects. Logging it outside the run's context keeps it out
                # of history.
                contextvars.Context().run(log.info, mask(event["text"]))

    @property
    def succeeded(self) -> bool:
        return self._recap is not None and self._status == 0 and not self._failures

    @property
    def result(self) -> Object | None:
        """A condition's `ansibleResult`, or None if the playbook never reached its recap."""
        if self._recap is None:
            return None
        counts, names = self._recap["counts"], ("ok", "changed", "skipped", "failures")
        return {
            **{name: counts[name].get("localhost", 0) for name in names},
            "completion": self._recap["at"],
        }

    @property
    def message(self) -> str:
        """The reason for the failure, as the object's status shows it."""
        return "\n".join(failure.message for failure in self._failures) or self._exit_message()

    @property
    def error(self) -> str:
        """The reason for the failure, as history shows it."""
        lines = (f"{task['name']}: {task['message']}" for _, task, _ in self._failures)
        return "\n".join(lines) or self._exit_message()

    def _exit_message(self) -> str:
        ending = "was killed" if self._status is None else f"exited with status {self._status}"
        return "\n".join([f"Ansible {ending}.", *self._errors])

    def _add_task(self, event: TaskEvent) -> None:
        task: Task = {
            "name": mask(event["name"]),
            "result": event["result"],
            "duration_ms": event["duration_ms"],
            "message": clip(mask(event["message"])),
        }
        if task["result"] in FAILED_TASKS:
            task["source"] = event["source"]
            self._failures.append(Failure(event["host"], task, event["message"]))
        self._journal.add_task(task)

    def _add_recap(self, recap: RecapEvent) -> None:
        """Mark the failed tasks that the recap does not count as rescued or ignored."""
        self._recap = recap
        remaining = {
            "failed": dict(recap["counts"]["failures"]),
            "unreachable": dict(recap["counts"]["dark"]),
        }
        failures = list(self._failures)
        self._failures.clear()
        for failure in reversed(failures):
            host, task, _ = failure
            if remaining[task["result"]].get(host):
                remaining[task["result"]][host] -= 1
                self._failures.appendleft(failure)
            else:
                task["result"] = "rescued" if task["result"] == "failed" else "ignored"
