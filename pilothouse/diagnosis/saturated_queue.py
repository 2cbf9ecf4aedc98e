"""`saturated-queue`: a controller gets work at least as fast as it does it, so runs keep waiting.

A backlog that drains is healthy, however long that takes. A queue counts as saturated if the same
objects keep returning with no progress, or if it only grows. A queue that is full of retries is
left to `failing`, because more workers would not help.
"""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.progress import WriteSeries
from pilothouse.diagnosis.thresholds import LOOP_RUNS, NOTICEABLE, OVERDUE, PATIENCE, QUICK, REPEATS
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import counted
from pilothouse.reports.wording import span

_SAMPLES = OVERDUE // PATIENCE + 1
_MOST = 0.75  # The share of the queue that counts as most of it.
_TIMERS = {"requeue": "their Requeue", "period": "the controller's period", "retry": "retries"}


class _QueuedObject(WriteSeries):
    returns_through = ""  # What triggered the object's latest run.
    workers = 1.0  # The share of one worker that the object would use if it never had to wait.

    @property
    def is_stalled(self) -> bool:
        return self.without_news.times >= REPEATS or self.without_progress.times >= LOOP_RUNS

    def note_run(self, run: Run, wait: float, took: float) -> None:
        self.end_step()
        causes = run.work.causes
        if others := [cause.kind for cause in causes if cause.kind and not cause.own_write]:
            self.returns_through = f"changes to {others[0].kind} objects"
            self.workers = min(1, took * (len(causes) + run.work.omitted) / (wait + took))
        elif run.next_run and any(cause.type in _TIMERS for cause in causes):
            self.returns_through = _TIMERS[run.next_run.type]
            self.workers = took / (took + (run.asked_delay or 0))
        else:
            self.returns_through, self.workers = "their own writes", 1.0


@dataclass
class _Backlog:
    """A period in which the queue has never been empty, and every run has had to wait."""

    since: float
    wait: float = 0  # How long the latest run waited.
    runs: int = 0
    seconds: float = 0  # How long those runs took.
    failed_seconds: float = 0  # How long the failed ones among them took.
    objects: dict[Key, _QueuedObject] = field(default_factory=dict)
    # Each sample has the time, the queue's depth and the runs so far.
    samples: deque[tuple[float, int, int]] = field(default_factory=lambda: deque(maxlen=_SAMPLES))
    # A description of the load, and the number of workers that it needs.
    load: tuple[str, float] | None = None

    def returning_load(self, activity: Activity) -> tuple[str, float] | None:
        due = [each for key, each in self.objects.items() if activity.will_run(key)]
        returning = [each for each in due if each.is_stalled]
        depth = len(activity.queue.ready) + len(activity.runs)
        if not returning or len(returning) < _MOST * min(depth, MAX_TRACKED):
            return None
        ((reason, _),) = Counter(each.returns_through for each in returning).most_common(1)
        # The objects that have not returned yet are assumed to behave like the rest.
        count = max(depth, len(due))
        workers = count * sum(each.workers for each in returning) / len(returning)
        return f"{counted(count, 'object')} that keep coming back through {reason}", workers

    def growing_load(self) -> tuple[str, float] | None:
        if len(self.samples) < _SAMPLES or any(a[1] >= b[1] for a, b in pairwise(self.samples)):
            return None
        (_, depth, runs), (_, last_depth, last_runs) = self.samples[0], self.samples[-1]
        rate = (last_runs - runs + last_depth - depth) / OVERDUE
        return f"work that arrives {rate:,.1f} times a second", rate * self.seconds / self.runs


class SaturatedQueues(Detector):
    code = "saturated-queue"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._backlogs: dict[str, _Backlog] = {}

    def wrote(self, run: Run, written: Written) -> None:
        # Writes are compared only from an object's second run, so a large initial list is cheap.
        backlog = self._backlogs.get(run.ref.controller)
        if backlog and (obj := backlog.objects.get(run.work.key)):
            obj.note_write(written)

    def ran(self, run: Run, pending: Work | None) -> None:
        (name, key), took = run.ref, self.clock.since(run.started_at)
        wait = self.clock.since(run.started_at - (run.began - run.work.ready_at)) - took
        if wait >= QUICK:
            backlog = self._backlogs.setdefault(name, _Backlog(self.clock.now()))
            backlog.wait, backlog.runs = wait, backlog.runs + 1
            backlog.seconds += took
            streak = self.context.controllers[name].streaks.get(key)
            if streak and not streak.is_waiting and streak.outcome != "stale":
                backlog.failed_seconds += took
            if key not in backlog.objects and len(backlog.objects) < MAX_TRACKED:
                backlog.objects[key] = _QueuedObject(self.clock)
            if obj := backlog.objects.get(key):
                obj.note_run(run, wait, took)
        # An urgent run goes ahead of the others, so its short wait says nothing about the queue.
        elif not (run.work.is_urgent and self.context.controllers[name].queue.ready):
            self._backlogs.pop(name, None)

    def findings(self) -> Iterator[Finding]:
        for name, backlog in list(self._backlogs.items()):
            activity, samples = self.context.controllers[name], backlog.samples
            depth = len(activity.queue.ready)
            is_idle = not depth and len(activity.runs) < activity.registration.workers
            if activity.blocker or is_idle or self._is_full_of_retries(backlog):
                del self._backlogs[name]
                continue
            if not samples or self.clock.since(samples[-1][0]) >= PATIENCE:
                samples.append((self.clock.now(), depth, backlog.runs))
            if depth < _MOST * max(sample[1] for sample in samples) - 1:
                backlog.load = None  # The queue is draining.
            if backlog.wait >= NOTICEABLE and self.clock.since(backlog.since) >= PATIENCE:
                load = backlog.returning_load(activity) or backlog.growing_load()
                backlog.load = load or backlog.load
            if backlog.load:
                yield _finding(backlog, activity, *backlog.load)

    def _is_full_of_retries(self, backlog: _Backlog) -> bool:
        """Return whether failed runs have taken half of the workers' time."""
        has_lasted = self.clock.since(backlog.since) >= PATIENCE
        return has_lasted and backlog.failed_seconds > backlog.seconds / 2


def _finding(backlog: _Backlog, activity: Activity, load: str, demand: float) -> Finding:
    registration = activity.registration
    name, workers = registration.name, registration.workers
    needed = max(math.ceil(demand), workers + 1)
    option = "--max-concurrent-reconciles " if registration.runs_ansible else "workers="
    took = backlog.seconds / backlog.runs
    if registration.rate and registration.rate * took < workers:
        limit = f"Its limit of rate={registration.rate:g}, in runs a second, is too low for {load}."
        fix = "Raise `rate`."
    else:
        limit = (
            f"Its {counted(workers, 'worker')} cannot keep up with {load}, at {span(took)} a run. "
            f"About {needed:,} workers would do."
        )
        fix = f"Set `{option}{needed}`, if the runs mostly wait for I/O."
    return finding(
        "saturated-queue",
        "warning",
        [name],
        message=f"The queue of {name} does not drain, so an object waits about "
        f"{span(backlog.wait)} for its run. {limit}",
        fix=f"{fix} Or run less often: requeue later, filter with `when`, or watch what is awaited "
        "instead of polling it.",
        since=backlog.since,
        controllers=[name],
        kind=registration.kind,
    )
