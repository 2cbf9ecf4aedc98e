"""`slow-reconcile`: a run has been under way far longer than its controller's usually are."""

import statistics
import time
from collections.abc import Iterator

from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.detector import Detector
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.handlers.tracebacks import Position
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named, span

_ENOUGH_HISTORY = 3
_WITHOUT_TIMEOUT = 1800  # a playbook's first run can honestly take many minutes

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
            yield from _slow_runs(activity, self.limits)


def _slow_runs(activity: Activity, thresholds: Thresholds) -> Iterator[Finding]:
    now = time.time()
    runs = {
        k: r for k, r in activity.runs.items() if now - r.started_at >= thresholds.slow_at_least
    }
    if not runs:
        return
    registration, durations = activity.registration, activity.durations
    usual = statistics.median(durations) if durations else 0
    limit = max(10 * usual, 2 * max(durations, default=0))
    if len(durations) < _ENOUGH_HISTORY:
        floor = thresholds.slow_without_history if registration.timeout else _WITHOUT_TIMEOUT
        limit = max(limit, floor)

    # By line, as findings are told apart. The stack shown is the first run's.
    groups: dict[str, tuple[Position | None, list[Key]]] = {}
    for key, run in runs.items():
        if now - run.started_at >= limit or run.is_revoked:
            stands = run.position()
            _, keys = groups.setdefault(stands.where if stands else "", (stands, []))
            keys.append(key)

    for where, (stands, keys) in groups.items():
        first = runs[keys[0]]
        tasks = first.journal.tasks
        parts = [
            f"{registration.name} has been reconciling {named(registration.kind, keys)} for "
            f"{span(now - first.started_at)}"
            + (f", where {span(usual)} is usual." if durations else "."),
            f"It stands at {where}." if where else "",
            f"The last task to finish was {tasks[-1]['name']}." if tasks else "",
            "It has timed out, but holds the object until it ends." if first.is_revoked else "",
        ]
        yield finding(
            "slow-reconcile",
            "warning",
            [registration.name, where],
            message=" ".join(filter(None, parts)),
            fix=_PLAYBOOK_FIX if tasks else _FIX,
            since=first.started_at,
            controllers=[registration.name],
            kind=registration.kind,
            objects=keys,
            snippet=stands.stack if stands else "",
        )
