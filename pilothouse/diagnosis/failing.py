"""`failing`: an object keeps failing, or has ended in a terminal error."""

import time
from collections.abc import Iterator

from pilothouse.controller.activity import Activity, Streak
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import clip, object_key
from pilothouse.reports.wording import named, span

# Losing a few races in a row is normal for a busy object.
_STALE_ATTEMPTS = 10


class Failing(Detector):
    """An object stays found until it succeeds or goes."""

    code = "failing"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._found: dict[str, set[tuple[Key, float]]] = {}  # each with the start of its streak

    def findings(self) -> Iterator[Finding]:
        for name, activity in self.context.controllers.items():
            earlier = self._found.get(name, ())
            self._found[name] = {
                (key, streak.since)
                for key, streak in activity.streaks.items()
                if (key, streak.since) in earlier or _is_lasting(streak, self.limits)
            }
            yield from _by_cause(activity, [key for key, _ in self._found[name]])


def _by_cause(activity: Activity, failing: list[Key]) -> Iterator[Finding]:
    groups: dict[tuple[bool, str], list[Key]] = {}
    for key in failing:
        streak = activity.streaks[key]
        cause = streak.outcome == "terminal", streak.origin
        groups.setdefault(cause, []).append(key)
    name, kind = activity.registration.name, activity.registration.kind
    for (terminal, origin), keys in groups.items():
        keys.sort()
        streak, objects = activity.streaks[keys[0]], named(kind, keys)
        error = clip(streak.error, 500)
        if terminal:
            message = f"{name} has given up on {objects}, and waits for a change: {error}"
            fix = "Mend the cause. An edit of the object, or Reconcile now, runs it again."
        else:
            message = (
                f"{name} has failed {streak.attempts} times in a row on {objects}, over "
                f"{span(time.time() - streak.since)}: {error.rstrip('.')}. "
                + _next_attempt(activity, keys[0])
            )
            fix = (
                "The latest run has the traceback. Once the cause is mended, Reconcile now skips "
                "the wait. If no retry can help, raise TerminalError instead."
            )
        if any(activity.streaks[key].error != streak.error for key in keys):
            message += (
                f"\nThat is the error of {object_key(*keys[0])}. The other objects fail at the "
                "same place, but their messages are not all the same."
            )
        yield finding(
            "failing",
            "error",
            [name, terminal, origin],
            message=message,
            fix=fix,
            since=min(activity.streaks[key].since for key in keys),
            controllers=[name],
            kind=kind,
            objects=keys,
        )


def _is_lasting(streak: Streak, thresholds: Thresholds) -> bool:
    attempts = _STALE_ATTEMPTS if streak.outcome == "stale" else thresholds.failing_attempts
    has_lasted = time.time() - streak.since >= thresholds.failing_for
    return streak.outcome == "terminal" or (streak.attempts >= attempts and has_lasted)


def _next_attempt(activity: Activity, key: Key) -> str:
    if activity.pauses_on(key):
        return "The next attempt waits for a pause to end."
    if (at := activity.next_run_at(key)) is None:
        return "The next attempt is due now."
    return f"The next attempt is at {time.strftime('%H:%M:%S UTC', time.gmtime(at))}."
