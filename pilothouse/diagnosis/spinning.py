"""`spinning`: every run of an object asks for the next one at once."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from pilothouse.client.written import Written
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import Repeats, marks_of_write
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named

_LONGEST_RUN = 0.25  # seconds; a run that takes longer may be doing work that cannot be seen
_REMEMBERED = 200
_HOW = {
    "requeue": ("returns Requeue with", "Requeue after as long as the thing awaited may take"),
    "retry": ("raises RetryError with", "Give RetryError a longer `after`"),
    "period": ("is followed by a period of", "Give the controller a longer `period`"),
}


@dataclass(slots=True)
class _Spin:
    how: str
    total: Repeats = field(default_factory=Repeats)
    idle: Repeats = field(default_factory=Repeats)  # in a row, with nothing new written
    marks: set[int] = field(default_factory=set)
    rate: float = 0  # runs a second when it was found; 0 until then


class Spinning(Detector):
    code = "spinning"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._spins: FairTable[Subject, _Spin] = FairTable(MOST_FOLLOWED)

    def wrote(self, run: Run, written: Written) -> None:
        """Working through a long job a piece at a time, with no wait in between, is healthy."""
        if (spin := self._spins.get(run.subject)) is None:
            return
        if not (marks := marks_of_write(written)) <= spin.marks:
            spin.idle = Repeats()
            spin.marks = marks if len(spin.marks) > _REMEMBERED else spin.marks | marks

    def ran(self, run: Run, pending: Work | None) -> None:
        delay, limits = run.asked_delay, self.limits
        if run.outcome == "stale":
            return
        if delay is None or delay >= limits.spin_delay or run.next_run is None:
            self.forget(run.subject)
        elif time.monotonic() - run.began > _LONGEST_RUN:
            return
        elif run.subject in self._spins or self._spins.has_room_for(run.subject.controller):
            spin = self._spins.get(run.subject) or _Spin(run.next_run.type)
            self._spins.put(run.subject, spin, owner=run.subject.controller)
            spin.how = run.next_run.type
            spin.total.add()
            spin.idle.add()
            is_idle = spin.idle.reached(limits.loop_repeats, limits.loop_repeats_for)
            is_endless = spin.total.reached(limits.loop_runaway, limits.loop_steps_for)
            if not spin.rate and (is_idle or is_endless):
                spin.rate = spin.total.times / max(spin.total.last_at - spin.total.since, 0.001)

    def forget(self, subject: Subject) -> None:
        self._spins.pop(subject)

    def slows(self, subject: Subject) -> bool:
        return subject in self._spins and self._spins[subject].rate > 0

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, str], list[Subject]] = {}
        for subject in sorted(filter(self.slows, self._spins)):
            groups.setdefault((subject.controller, self._spins[subject].how), []).append(subject)
        for (name, how), subjects in groups.items():
            kind, keys = self.context.kind_of(subjects[0]), [each.key for each in subjects]
            rate, (does, fix) = sum(self._spins[each].rate for each in subjects), _HOW[how]
            yield finding(
                "spinning",
                "warning",
                [name, how],
                message=f"{name} spins on {named(kind, keys)}: every run {does} less than "
                f"{self.limits.spin_delay:g} s, which made {rate:,.{int(rate < 10)}f} runs a "
                f"second. {self.context.slowing(name)}",
                fix=f"{fix}. To wait for another object, watch it: its change starts a run.",
                since=min(self._spins[each].total.since for each in subjects),
                controllers=[name],
                kind=kind,
                objects=keys,
            )
