"""Counts the runs in a row that each add one more child, for the finding `growing-children`."""

from dataclasses import dataclass

from pilothouse.client.written import Written
from pilothouse.controller.run import Run
from pilothouse.diagnosis.stalls import RANDOM_WORD
from pilothouse.diagnosis.thresholds import LONG_LOOP_RUNS
from pilothouse.kube.conditions import as_map
from pilothouse.kube.kind import Kind

SCHEDULED_RUNS = 8  # This allows for a week of daily backups, which is a common number to keep.


@dataclass(slots=True)
class Growth:
    kind: Kind
    handler: str  # The kopf timer that adds the children, if one does.
    since: float
    last_at: float
    runs: int = 0
    scheduled_runs: int = 0

    @property
    def is_established(self) -> bool:
        return self.scheduled_runs >= SCHEDULED_RUNS or self.runs >= LONG_LOOP_RUNS


def has_generated_name(written: Written) -> bool:
    """Return whether the API server chose the new object's name, or it has a random part."""
    name = written.key[1].encode()
    is_sent = as_map(written.sent.get("metadata")).get("name")
    return not is_sent or any(map(RANDOM_WORD.fullmatch, name.split(b"-")))


def after_run(growth: Growth | None, run: Run, added: dict[Kind, bool]) -> Growth | None:
    """Return the object's growth after a run, or None if its children are not growing.

    `added` maps the kind of each long-lived child that the run created to whether its name was
    generated. A run that is not periodic may be working through a list, so it counts only if the
    name was generated.
    """
    causes = run.work.causes
    if any(each.is_request for each in causes):
        return None
    is_periodic = any(each.type in ("period", "startup") for each in causes)
    is_scheduled = is_periodic or any(c.type == "requeue" and not c.is_immediate for c in causes)
    handler = run.journal.tasks[0]["name"] if run.is_background and run.journal.tasks else ""
    kinds = [kind for kind, is_generated in added.items() if is_periodic or is_generated]
    if not (growth and growth.kind in kinds):
        if growth and not (is_scheduled and handler == growth.handler):
            return growth
        if not kinds:
            return None
        growth = Growth(kinds[0], handler, run.started_at, run.started_at)
    growth.runs += 1
    growth.scheduled_runs += is_scheduled
    growth.last_at = run.started_at
    return growth
