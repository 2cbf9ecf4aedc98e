"""`failing`: an object keeps failing, or has ended in a terminal error."""

import re
import time
from collections.abc import Iterator, Sequence

from pilothouse.controller.activity import Activity
from pilothouse.controller.run import ObjectRef
from pilothouse.controller.streaks import FailureStreak
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.shared_causes import Evidence, SharedCauses
from pilothouse.diagnosis.stuck_deletion import long_running
from pilothouse.diagnosis.thresholds import FEW, LASTING, LOOP_RUNS, OVERDUE
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding, with_groups
from pilothouse.reports.text import clip, object_key
from pilothouse.reports.wording import listed, span

_HAS_LINE = re.compile(r":\d+$")
_FINGERPRINTED_OBJECTS = 20
_FIXES = {
    "given-up": "Fix the cause. Then edit the object or press Reconcile, to run it again.",
    "failing": "The latest run has the traceback. Once the cause is fixed, press Reconcile to skip "
    "the wait. If no retry can help, raise TerminalError instead.",
}

_Failure = tuple[ObjectRef, FailureStreak]


class Failing(Detector):
    code = "failing"
    hides = ("stuck-deletion",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        # An object stays reported for its whole failure streak, even if its error gets milder. Each
        # key is an object and a kopf handler's id, which is "" for other controllers.
        self._found: dict[tuple[ObjectRef, str], FailureStreak] = {}
        self._causes = SharedCauses()
        # The stuck deletions that these failures explain.
        self._stuck: set[tuple[str, str, Key]] = set()

    def findings(self) -> Iterator[Finding]:
        self._found = dict(self._lasting_failures())
        self._stuck = set(self._explained_deletions())
        evidence = [
            (Evidence(_place(ref, streak.cause.origin), streak.cause.signature), (ref, streak))
            for (ref, _), streak in sorted(self._found.items())
        ]
        for cause, failures in self._causes.group(evidence).items():
            yield self._finding(cause, failures)

    def explains(self, controller: str, kind: str, key: Key) -> bool:
        return (controller, kind, key) in self._stuck

    def _explained_deletions(self) -> Iterator[tuple[str, str, Key]]:
        for (ref, _), streak in self._found.items():
            activity = self.context.controllers[ref.controller]
            if not self._holds_deletion(ref, streak):
                continue
            if not long_running(activity.clean_up(ref.key), self.clock):
                for controller in (ref.controller, ""):
                    yield controller, activity.registration.kind.kind, ref.key

    def _finding(self, cause: str, failures: Sequence[_Failure]) -> Finding:
        refs = list(dict.fromkeys(ref for ref, _ in failures))
        first, streak = failures[0]
        topic = "given-up" if streak.outcome == "terminal" else "failing"
        lines = [self._opening(refs, streak), *self._details(refs, failures)]
        found = finding(
            self.code,
            "error",
            [cause],
            message="\n".join(lines),
            fix=self.context.controllers[first.controller].fixes.get(topic, _FIXES[topic]),
            since=min(each.cause.since for _, each in failures),
            facts=_facts(failures),
        )
        return with_groups(found, self.context.groups(refs))

    def _opening(self, refs: Sequence[ObjectRef], streak: FailureStreak) -> str:
        names = list(dict.fromkeys(ref.controller for ref in refs))
        objects, cause = self.context.name(*refs), streak.cause
        error, lasted = clip(cause.error, 500), span(self.clock.since(cause.since))
        if len(names) > 1:
            return f"{len(names)} controllers ({listed(names)}) fail on {objects}: {error}"
        if streak.outcome == "terminal":
            return f"{names[0]} has given up on {objects}, and waits for a change: {error}"
        how = "once"
        if cause.attempts > 1:
            is_mixed = cause.has_recurred or cause.missed
            pattern = " between waits" if streak.waited else "" if is_mixed else " in a row"
            how = f"{cause.attempts} times{pattern}"
        activity = self.context.controllers[names[0]]
        return (
            f"{names[0]} has failed {how} on {objects}, over {lasted}: {error.rstrip('.')}.\n"
            + _next_attempt(activity, refs[0].key, streak.handler)
        ).rstrip()

    def _details(self, refs: Sequence[ObjectRef], failures: Sequence[_Failure]) -> Iterator[str]:
        streak = failures[0][1]
        error = streak.cause.error
        if any(each.cause.error != error for _, each in failures) and len(refs) > 1:
            yield (
                f"That is the error of {object_key(*refs[0].key)}. The other objects fail at the "
                "same line, address or permission, but their messages are not all the same."
            )
        if streak.error != error:
            yield f"The latest error was: {clip(streak.error, 500)}"
        if streak.first_error not in ("", error, streak.error):
            yield f"The first error was: {clip(streak.first_error, 500)}"
        given_up = {ref for ref, each in failures if each.outcome == "terminal"}
        is_said = len(given_up) == len(refs) and len({ref.controller for ref in refs}) == 1
        if given_up and not is_said:
            yield f"No retry is coming for {self.context.name(*sorted(given_up))}."
        if deleted := dict.fromkeys(r for r, each in failures if self._holds_deletion(r, each)):
            yield f"The deletion of {self.context.name(*deleted)} has begun, and has not finished."

    def _holds_deletion(self, ref: ObjectRef, streak: FailureStreak) -> bool:
        activity = self.context.controllers[ref.controller]
        entry = activity.sources.own(ref.key)
        holding = activity.clean_up(ref.key).streaks if entry and entry.terminating else ()
        return any(each.handler == streak.handler for each in holding)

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
            # If failures and waits have been alternating, one more wait does not end the failure.
            alternates = bool(failures and failures.waited and failures.outcome != "terminal")
            return is_reported and alternates and streak.attempts < FEW
        if streak.outcome == "terminal" or is_reported:
            return True
        elapsed = self.clock.since(streak.since)
        if streak.attempts >= LOOP_RUNS:
            return elapsed >= LASTING
        # It is normal for a busy object to have a few write conflicts in a row.
        needed = {1: OVERDUE, 2: OVERDUE / 2}.get(streak.attempts, LASTING)
        return streak.outcome != "stale" and elapsed - streak.waited >= needed


def _place(ref: ObjectRef, origin: str) -> str:
    """Return the place by which an error is grouped with others.

    An origin with no line number, such as a timeout, is grouped only within its controller.
    """
    return origin if _HAS_LINE.search(origin) else f"{origin} in {ref.controller}"


def _facts(failures: Sequence[_Failure]) -> Iterator[object]:
    """Yield the facts by which the next manager can recognise the same cause.

    The objects' errors are included, because a deploy may change the line numbers.
    """
    for ref, streak in failures[:_FINGERPRINTED_OBJECTS]:
        yield ref, streak.cause.error
    for ref, streak in failures:
        yield _place(ref, streak.cause.origin)
        # After a restart, an object that alternates between errors may begin with any of them.
        yield from (_place(ref, each.origin) for each in streak.recent if each.has_recurred)


def _next_attempt(activity: Activity, key: Key, handler: str) -> str:
    if activity.pauses_on(key):
        return "The next attempt waits for a pause to end."
    if activity.streaks[key].handler != handler:
        return ""  # The object's next attempt belongs to another handler.
    if (at := activity.next_run_at(key)) is None:
        return "The next attempt is due now."
    return f"The next attempt is at {time.strftime('%H:%M:%S UTC', time.gmtime(at))}."
