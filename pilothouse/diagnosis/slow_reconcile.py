"""`slow-reconcile`: a run has been under way far longer than its controller's runs usually take."""

from collections.abc import Iterator, Sequence

from pilothouse.controller.activity import Activity
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.shared_causes import Evidence, SharedCauses
from pilothouse.diagnosis.thresholds import FEW, LASTING, PATIENCE
from pilothouse.handlers.error_signatures import signature_of_stack
from pilothouse.handlers.tracebacks import Position
from pilothouse.reports.findings import Finding, finding, groups_of, with_groups
from pilothouse.reports.wording import listed, span

_TIMES_THE_LONGEST = 5
# In seconds. A playbook's first run can normally take many minutes.
_FIRST_RUNS_WITHOUT_TIMEOUT = 1800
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

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._causes = SharedCauses()
        self._failing: set[str] = set()  # The signatures of the errors that `failing` reports.
        self._timing_out: set[ObjectRef] = set()  # The objects whose timeouts `failing` reports.

    def reported(self, findings: Sequence[Finding]) -> None:
        streaks = {
            ObjectRef(group["controller"], key): streak
            for each in findings
            if each["code"] == "failing"
            for group in groups_of(each)
            for key in group["objects"]
            if (streak := self.context.controllers[group["controller"]].streaks.get(key))
        }
        self._failing = {error.signature for each in streaks.values() for error in each.recent}
        self._failing.discard("")
        self._timing_out = {ref for ref, each in streaks.items() if each.outcome == "timeout"}

    def findings(self) -> Iterator[Finding]:
        slow = []
        for activity in self.context.controllers.values():
            for run in self._slow_runs(activity) if activity.runs else ():
                position, signature = run.position(), signature_of_stack(run.stack())
                if signature not in self._failing and run.ref not in self._timing_out:
                    place = position.where if position else run.ref.controller
                    slow.append((Evidence(place, signature), (run, position)))
        for cause, runs in self._causes.group(slow).items():
            yield self._finding(cause, [run for run, _ in runs], runs[0][1])

    def _slow_runs(self, activity: Activity) -> Iterator[Run]:
        limit = max(LASTING, _TIMES_THE_LONGEST * max(activity.durations, default=0))
        if len(activity.durations) < FEW:
            has_timeout = activity.registration.timeout
            limit = max(limit, PATIENCE if has_timeout else _FIRST_RUNS_WITHOUT_TIMEOUT)
        for run in activity.runs.values():
            if self.clock.since(run.started_at) >= (LASTING if run.is_revoked else limit):
                yield run

    def _finding(self, cause: str, runs: Sequence[Run], position: Position | None) -> Finding:
        """Return a finding that describes the first run. `position` is where that run stands."""
        first, refs = runs[0], [run.ref for run in runs]
        name, *others = dict.fromkeys(ref.controller for ref in refs)
        activity, tasks = self.context.controllers[name], first.journal.tasks
        own = [ref for ref in refs if ref.controller == name]
        longest = max(activity.durations, default=None)
        parts = [
            f"{name} has been reconciling {self.context.name(*own)} for "
            f"{span(self.clock.since(first.started_at))}.",
            "" if longest is None else f"Its recent good runs took at most {span(longest)}.",
            f"Its code is now at {position.where}." if position else "",
            f"The last task to finish was {tasks[-1]['name']}." if tasks else "",
            "It has timed out, but holds the object until it ends." if first.is_revoked else "",
            f"Runs of {listed(others)} wait at the same line or address." if others else "",
        ]
        found = finding(
            self.code,
            "warning",
            [cause],
            message=" ".join(filter(None, parts)),
            fix=activity.fixes.get(self.code, _PLAYBOOK_FIX if tasks else _FIX),
            since=min(run.started_at for run in runs),
            snippet=position.stack if position else "",
        )
        return with_groups(found, self.context.groups(refs))
