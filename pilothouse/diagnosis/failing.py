"""`failing`: an object keeps failing, or has ended in a terminal error."""

import time
from collections.abc import Iterator

from pilothouse.controller.activity import Activity
from pilothouse.controller.run import ObjectRef
from pilothouse.controller.streaks import FailureStreak
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import FEW, LASTING, LOOP_RUNS, OVERDUE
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
        # Each key is an object, and the id of a kopf handler or else "".
        self._found: dict[tuple[ObjectRef, str], FailureStreak] = {}

    def findings(self) -> Iterator[Finding]:
        found = self._found = dict(self._lasting_failures())
        groups = group_by(
            sorted(found),
            lambda each: (
                each[0].controller,
                found[each].outcome == "terminal",
                found[each].origin,
            ),
        )
        for (name, is_terminal, origin), members in groups.items():
            refs = list(dict.fromkeys(ref for ref, _ in members))
            streaks = [found[each] for each in members]
            streak, key, objects = streaks[0], refs[0].key, self.context.name(*refs)
            error = clip(streak.error, 500)
            if is_terminal:
                message = f"{name} has given up on {objects}, and waits for a change: {error}"
                fix = "Fix the cause. An edit of the object, or Reconcile now, runs it again."
            else:
                how = "between waits" if streak.waited else "in a row"
                how = f"{streak.attempts} times {how}" if streak.attempts > 1 else "once"
                message = (
                    f"{name} has failed {how} on {objects}, over "
                    f"{span(self.clock.since(streak.since))}: {error.rstrip('.')}. "
                    + _next_attempt(self.context.controllers[name], key, streak.handler)
                ).rstrip()
                fix = (
                    "The latest run has the traceback. Once the cause is fixed, Reconcile now "
                    "skips the wait. If no retry can help, raise TerminalError instead."
                )
            if streak.first_error not in ("", streak.error):
                message += f"\nThe first error was: {clip(streak.first_error, 500)}"
            if len(refs) > 1 and any(each.error != streak.error for each in streaks):
                message += (
                    f"\nThat is the error of {object_key(*key)}. The other objects fail at the "
                    "same place, but their messages are not all the same."
                )
            yield self.finding_about(
                refs,
                [is_terminal, origin],
                message=message,
                fix=fix,
                since=min(each.since for each in streaks),
                severity="error",
                topic="given-up" if is_terminal else "failing",
            )

    def _lasting_failures(self) -> Iterator[tuple[tuple[ObjectRef, str], FailureStreak]]:
        for name, activity in self.context.controllers.items():
            for key, published in activity.streaks.items():
                for streak in (published, *published.others):
                    slot = ObjectRef(name, key), streak.handler
                    if streak.failures and self._is_lasting(streak, self._found.get(slot)):
                        yield slot, streak.failures

    def _is_lasting(self, streak: FailureStreak, reported: FailureStreak | None) -> bool:
        failures = streak.failures
        is_reported = bool(failures and reported and reported.since == failures.since)
        if streak.is_waiting:
            # A failure that has come back after a wait before is not over after one more wait.
            alternates = bool(failures and failures.waited and failures.outcome != "terminal")
            return is_reported and alternates and streak.attempts < FEW
        if streak.outcome == "terminal" or is_reported:
            return True
        elapsed = self.clock.since(streak.since)
        if streak.attempts >= LOOP_RUNS:
            return elapsed >= LASTING
        # A busy object normally loses a few write conflicts in a row.
        needed = {1: OVERDUE, 2: OVERDUE / 2}.get(streak.attempts, LASTING)
        return streak.outcome != "stale" and elapsed - streak.waited >= needed


def _next_attempt(activity: Activity, key: Key, handler: str) -> str:
    if activity.pauses_on(key):
        return "The next attempt waits for a pause to end."
    if activity.streaks[key].handler != handler:
        return ""  # The object's next attempt is that of another handler.
    if (at := activity.next_run_at(key)) is None:
        return "The next attempt is due now."
    return f"The next attempt is at {time.strftime('%H:%M:%S UTC', time.gmtime(at))}."
