"""`saturated-queue`: a controller gets work as fast as it does it, so runs keep waiting.

A backlog that drains is healthy, however long. The evidence is that the same objects keep coming
round before the queue has emptied, or that it only grows.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import marks_of_write
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import counted
from pilothouse.reports.wording import span

_SAMPLES = 5  # of the queue's depth
_MOST = 0.75  # of the queue
# The runs after which an object counts as coming round for ever, by what the latest was.
_POLLING, _PROMPTED, _PROGRESSING = 2, 5, 20
_TIMERS = {"requeue": "their Requeue", "period": "the controller's period", "retry": "retries"}


class _Visitor(NamedTuple):
    runs: int
    keeps_coming: bool
    reason: str
    workers: float  # the share of one worker that it would take, if it never had to wait
    written: int  # a digest of what its latest run changed


@dataclass
class _Spell:
    """A time in which the queue has not been empty, and every run has had to wait."""

    since: float = field(default_factory=time.time)
    wait: float = 0  # of the latest run
    runs: int = 0
    seconds: float = 0  # that they took
    visitors: dict[Key, _Visitor] = field(default_factory=dict)
    writes: dict[Key, set[int]] = field(default_factory=dict)  # of the runs under way
    samples: deque[tuple[float, int, int]] = field(default_factory=lambda: deque(maxlen=_SAMPLES))
    verdict: tuple[str, float] | None = None  # what fills the workers, and how many it would take


class SaturatedQueues(Detector):
    code = "saturated-queue"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._spells: dict[str, _Spell] = {}

    def wrote(self, run: Run, written: Written) -> None:
        if (spell := self._spells.get(run.subject.controller)) and written.changed != []:
            marks = spell.writes.setdefault(run.work.key, set())
            marks |= marks_of_write(written) if len(marks) < MOST_FOLLOWED else set()

    def ran(self, run: Run, pending: Work | None) -> None:
        name, key = run.subject
        wait, took = run.began - run.work.ready_at, time.monotonic() - run.began
        if wait < self.limits.queue_wait / 3:
            if not (run.work.is_urgent and self.context.controllers[name].queue.ready):
                self._spells.pop(name, None)  # unless it only went ahead of the others
            return
        spell = self._spells.get(name) or self._spells.setdefault(name, _Spell())
        spell.wait, spell.runs, spell.seconds = wait, spell.runs + 1, spell.seconds + took
        marks = frozenset(spell.writes.pop(key, ()))
        if key in spell.visitors or len(spell.visitors) < MOST_FOLLOWED:
            spell.visitors[key] = _visitor(run, spell.visitors.get(key), marks, wait, took)

    def findings(self) -> Iterator[Finding]:
        for name, spell in list(self._spells.items()):
            activity = self.context.controllers[name]
            is_busy = activity.queue.ready or len(activity.runs) >= activity.registration.workers
            if activity.hold or not is_busy:
                del self._spells[name]
                continue
            self._sample(spell, activity)
            if len(activity.queue.ready) < _MOST * max(depth for _, depth, _ in spell.samples) - 1:
                spell.verdict = None  # it is draining
            if (
                spell.wait >= self.limits.queue_wait
                and time.time() - spell.since >= self.limits.queue_for
            ):
                spell.verdict = (
                    _returning(spell, activity) or _growing(spell, activity) or spell.verdict
                )
            if spell.verdict:
                yield _finding(spell, activity, *spell.verdict)

    def _sample(self, spell: _Spell, activity: Activity) -> None:
        now, every = time.monotonic(), self.limits.queue_grows_for / (_SAMPLES - 1)
        if not spell.samples or now - spell.samples[-1][0] >= every:
            spell.samples.append((now, len(activity.queue.ready), spell.runs))


def _visitor(
    run: Run, earlier: _Visitor | None, marks: frozenset[int], wait: float, took: float
) -> _Visitor:
    causes, timer, runs = run.work.causes, run.next_run, earlier.runs + 1 if earlier else 1
    needed, reason, share = _PROGRESSING, "their own writes", 1.0
    if others := [cause.kind for cause in causes if cause.kind and not cause.own_write]:
        needed, reason = _PROMPTED, f"changes to {others[0].kind} objects"
        share = min(1, took * (len(causes) + run.work.omitted) / (wait + took))
    elif timer and any(cause.type in _TIMERS for cause in causes):
        reason, share = _TIMERS[timer.type], took / (took + (run.asked_delay or 0))
        if not marks or (earlier and earlier.written == hash(marks)):  # as a heartbeat is
            needed = _PROMPTED if timer.type == "retry" else _POLLING
    return _Visitor(runs, runs >= needed, reason, share, hash(marks))


def _returning(spell: _Spell, activity: Activity) -> tuple[str, float] | None:
    regulars = [v for key, v in spell.visitors.items() if v.keeps_coming and activity.will_run(key)]
    depth = len(activity.queue.ready) + len(activity.runs)
    if not regulars or len(regulars) < _MOST * min(depth, MOST_FOLLOWED):
        return None
    ((reason, _),) = Counter(each.reason for each in regulars).most_common(1)
    # Those that have yet to come round again are taken to be like the rest.
    count = max(len(regulars), depth, sum(map(activity.will_run, spell.visitors)))
    demand = count * sum(each.workers for each in regulars) / len(regulars)
    return f"{counted(count, 'object')} that keep coming back through {reason}", demand


def _growing(spell: _Spell, activity: Activity) -> tuple[str, float] | None:
    samples = spell.samples
    if len(samples) < _SAMPLES or any(a[1] >= b[1] for a, b in pairwise(samples)):
        return None
    (began, depth, runs), (now, last_depth, last_runs) = samples[0], samples[-1]
    rate = (last_runs - runs + last_depth - depth) / (now - began)
    return f"work that arrives {rate:,.1f} times a second", rate * spell.seconds / spell.runs


def _finding(spell: _Spell, activity: Activity, filler: str, demand: float) -> Finding:
    registration = activity.registration
    name, workers = registration.name, registration.workers
    needed = max(math.ceil(demand), workers + 1)
    option = "--max-concurrent-reconciles " if registration.runs_ansible else "workers="
    return finding(
        "saturated-queue",
        "warning",
        [name],
        message=f"The queue of {name} does not drain, so an object waits about {span(spell.wait)} "
        f"for its run. Its {counted(workers, 'worker')} cannot keep up with {filler}, at "
        f"{span(spell.seconds / spell.runs)} a run. About {needed:,} workers would do.",
        fix=f"Set `{option}{needed}`, if the runs mostly wait for I/O. Or run less often: requeue "
        "later, filter with `when`, or watch what is awaited instead of polling it.",
        since=spell.since,
        controllers=[name],
        kind=registration.kind,
    )
