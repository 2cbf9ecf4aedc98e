"""`failing`: an object keeps failing, or has ended in a terminal error."""

import time
from collections.abc import Iterator

from pilothouse.controller.activity import Activity, FailureStreak
from pilothouse.controller.run import ObjectRef
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import FEW, LASTING, LOOP_RUNS
from pilothouse.kube.kind import Key
from pilothouse.registry.repeats import group_by
from pilothouse.reports.findings import Finding
from pilothouse.reports.text import clip, object_key
from pilothouse.reports.wording import span


class Failing(Detector):
    code = "failing"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        # An object stays reported for the whole of its streak, even if its error gets milder.
        self._found: dict[ObjectRef, FailureStreak] = {}

    def findings(self) -> Iterator[Finding]:
        found = self._found = {
            ObjectRef(name, key): streak
            for name, activity in self.context.controllers.items()
            for key, streak in activity.streaks.items()
            if self._is_lasting(streak, self._found.get(ObjectRef(name, key)))
        }
        groups = group_by(
            sorted(found), lambda s: (s.controller, found[s].outcome == "terminal", found[s].origin)
        )
        for (name, is_terminal, origin), refs in groups.items():
            streak, key, objects = found[refs[0]], refs[0].key, self.context.name(*refs)
            error = clip(streak.error, 500)
            if is_terminal:
                message = f"{name} has given up on {objects}, and waits for a change: {error}"
                fix = "Fix the cause. An edit of the object, or Reconcile now, runs it again."
            else:
                message = (
                    f"{name} has failed {streak.attempts} times in a row on {objects}, over "
                    f"{span(self.clock.since(streak.since))}: {error.rstrip('.')}. "
                    + _next_attempt(self.context.controllers[name], key)
                )
                fix = (
                    "The latest run has the traceback. Once the cause is fixed, Reconcile now "
                    "skips the wait. If no retry can help, raise TerminalError instead."
                )
            if any(found[each].error != streak.error for each in refs):
                message += (
                    f"\nThat is the error of {object_key(*key)}. The other objects fail at the "
                    "same place, but their messages are not all the same."
                )
            since = min(found[each].since for each in refs)
            yield self.finding_about(
                refs,
                [is_terminal, origin],
                message=message,
                fix=fix,
                since=since,
                severity="error",
                topic="given-up" if is_terminal else "failing",
            )

    def _is_lasting(self, streak: FailureStreak, reported: FailureStreak | None) -> bool:
        if streak.outcome == "terminal" or (reported and reported.since == streak.since):
            return True
        # A busy object normally loses a few write conflicts in a row.
        attempts = LOOP_RUNS if streak.outcome == "stale" else FEW
        return streak.attempts >= attempts and self.clock.since(streak.since) >= LASTING


def _next_attempt(activity: Activity, key: Key) -> str:
    if activity.pauses_on(key):
        return "The next attempt waits for a pause to end."
    if (at := activity.next_run_at(key)) is None:
        return "The next attempt is due now."
    return f"The next attempt is at {time.strftime('%H:%M:%S UTC', time.gmtime(at))}."
