"""`slow-reconcile`: a run has been under way far longer than its controller's runs usually take."""

from collections.abc import Iterator

from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.detector import Detector
from pilothouse.diagnosis.thresholds import FEW, LASTING, PATIENCE
from pilothouse.registry.repeats import group_by
from pilothouse.reports.findings import Finding
from pilothouse.reports.wording import span

_TIMES_THE_LONGEST = 5
_FIRST_RUNS_WITHOUT_TIMEOUT = 1800  # A playbook's first run can really take many minutes.
_FIX = (
    "Give that call a timeout. To wait for something, return `Requeue(after=...)` and look again, "
    "which frees the worker."
)
_PLAYBOOK_FIX = (
    "Give the next task a `timeout`. To wait for something, end the run with `requeue_after` and "
    "look again, which frees the worker."
)


class SlowRuns(Detector):
    code = "slow-reconcile"

    def findings(self) -> Iterator[Finding]:
        for activity in self.context.controllers.values():
            if activity.runs:
                yield from self._slow_runs(activity)

    def _slow_runs(self, activity: Activity) -> Iterator[Finding]:
        registration, durations = activity.registration, activity.durations
        longest = max(durations, default=0)
        limit = max(LASTING, _TIMES_THE_LONGEST * longest)
        if len(durations) < FEW:
            limit = max(limit, PATIENCE if registration.timeout else _FIRST_RUNS_WITHOUT_TIMEOUT)
        slow = [
            (run, run.position())
            for run in activity.runs.values()
            if self.clock.since(run.started_at) >= (LASTING if run.is_revoked else limit)
        ]
        # The runs that stand at one line are one finding, which shows the first run's stack.
        for where, runs in group_by(slow, lambda each: each[1].where if each[1] else "").items():
            (first, position), refs = runs[0], [run.ref for run, _ in runs]
            tasks = first.journal.tasks
            parts = [
                f"{registration.name} has been reconciling {self.context.name(*refs)} for "
                f"{span(self.clock.since(first.started_at))}.",
                f"Its recent good runs took at most {span(longest)}." if durations else "",
                f"It stands at {where}." if where else "",
                f"The last task to finish was {tasks[-1]['name']}." if tasks else "",
                "It has timed out, but holds the object until it ends." if first.is_revoked else "",
            ]
            yield self.finding_about(
                refs,
                [where],
                message=" ".join(filter(None, parts)),
                fix=_PLAYBOOK_FIX if tasks else _FIX,
                since=first.started_at,
                snippet=position.stack if position else "",
            )
