"""The work queue. It does no I/O and is given a clock, so any order of events can be tested.

A key is in one place at a time: running, ready, held by a pause, or waiting on a timer. Adds merge
into the key's next run. Keys run first in, first out, except that someone's change goes ahead of
routine work: the first listing, periods and requeues.

After 1,000 self-triggered runs in a row, a key runs at most 10 times a second. See `series.py`.
The limits on all keys together are in `rate_limits.py`.
"""

import heapq
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from pilothouse.controller.causes import Cause
from pilothouse.controller.rate_limits import RetryLimit, run_bucket
from pilothouse.controller.series import LONG_SERIES, MIN_INTERVAL, SeriesTable
from pilothouse.kube.kind import Key
from pilothouse.reports.records import MAX_TRIGGERS, TriggerType

# Every fourth run goes to the key that has waited longest, so that edits starve no other key.
OLDEST_EVERY = 4


@dataclass(frozen=True, slots=True)
class Timer:
    """A key's scheduled run. `at` is a time on the queue's clock."""

    at: float
    type: TriggerType  # It is "updated" if the timer only delays own writes for the rate limit.
    delay: float = math.inf  # The seconds that the last run asked to wait.
    reason: str = ""  # What the last run said that it waits for.
    follows_failure: bool = False  # The timer is a backoff, so the limit on retries applies.
    is_rate_limited: bool = False  # The limit on retries has already postponed the timer.

    def as_cause(self) -> Cause:
        return Cause(self.type, is_immediate=self.delay < MIN_INTERVAL)


def wall_time(timer: Timer | None) -> float | None:
    """Return when a timer is due, in seconds since the epoch."""
    return time.time() + timer.at - time.monotonic() if timer else None


@dataclass(slots=True)
class Work:
    """A key that is due to run, with every cause that asked for the run."""

    key: Key
    causes: list[Cause] = field(default_factory=list)
    omitted: int = 0
    omitted_foreign: bool = False
    ready_at: float = 0
    is_urgent: bool = False

    def add(self, cause: Cause) -> None:
        if cause.kind is None and cause in self.causes:
            return
        if len(self.causes) < MAX_TRIGGERS:
            self.causes.append(cause)
        else:
            # The list is full. Someone else's change replaces one of several of our own.
            if not cause.own_write and (own := [c for c in self.causes if c.own_write])[1:]:
                self.causes.remove(own[-1])
                self.causes.append(cause)
            self.omitted += 1
            self.omitted_foreign |= not (cause.own_write or cause.is_immediate)

    @property
    def only_own_writes(self) -> bool:
        return not self.omitted_foreign and all(cause.own_write for cause in self.causes)

    @property
    def is_self_triggered(self) -> bool:
        """Whether only the controller's own writes and immediate requeues asked for the run."""
        return not self.omitted_foreign and all(c.own_write or c.is_immediate for c in self.causes)


class Queue:
    def __init__(self, clock: Callable[[], float], rate: float | None = None) -> None:
        self.ready: OrderedDict[Key, Work] = OrderedDict()
        self.held: dict[Key, Work] = {}
        self.timers: dict[Key, Timer] = {}
        self.series = SeriesTable(clock)
        self.adds = 0
        self.delayed_adds = 0
        self._clock = clock
        self._run_bucket = run_bucket(rate) if rate else None
        self._retry_limit = None if rate else RetryLimit()
        self._next_token_at = math.inf  # When `rate` will next let `pop` return work.
        self._urgent: OrderedDict[Key, Work] = OrderedDict()  # The urgent part of `ready`.
        # Keys whose last run was urgent. The runs for its writes and retries are urgent too.
        self._was_urgent: set[Key] = set()
        self._pops = 0
        self._running: set[Key] = set()
        self._deferred: dict[Key, Work] = {}  # Work that waits for a run's end or for a timer.
        self._heap: list[tuple[float, Key]] = []  # It may still hold timers that have been dropped.
        self._is_paused: Callable[[Key], bool] = lambda key: False

    def add(self, key: Key, cause: Cause, *, is_routine: bool = False) -> None:
        """Ask for a run. Edits go ahead of a routine run, such as that for the first listing."""
        due = self.ready.get(key) or self.held.get(key)
        work = due or self._deferred.get(key) or self._deferred.setdefault(key, Work(key))
        work.add(cause)
        if not is_routine and (key in self._was_urgent or not cause.own_write):
            work.is_urgent = True
            if key in self.ready:
                self._urgent[key] = work
        if due:
            return
        timer = self.timers.get(key)
        # A failing run that reports its failure must not thereby skip its own backoff.
        backing_off = timer is not None and timer.type == "retry" and cause.own_write
        if key not in self._running and not backing_off:
            self._make_ready(key)

    def pop(self) -> Work | None:
        """Return the next key's work. The key stays locked until `done` is called."""
        self.fire_timers()
        if not self.ready:
            return None
        if self._run_bucket and not self._run_bucket.take(self._clock()):
            self._next_token_at = self._run_bucket.next_token_at
            return None
        self._pops += 1
        line = self._urgent if self._urgent and self._pops % OLDEST_EVERY else self.ready
        work = self.ready.pop(key := next(iter(line)))
        self._urgent.pop(key, None)
        self._running.add(key)
        series = self.series.run_started(key, is_self_triggered=work.is_self_triggered)
        # A loop that an edit began must not go ahead of other objects for ever.
        if work.is_urgent and not (series and series.runs >= LONG_SERIES):
            self._was_urgent.add(key)
        else:
            self._was_urgent.discard(key)
        return work

    def in_order(self) -> Iterator[Work]:
        """Return the ready work, in roughly the order in which it will run."""
        routine = (work for work in self.ready.values() if not work.is_urgent)
        return chain(self._urgent.values(), routine)

    def forget(self, key: Key) -> None:
        """Drop what is kept about a key whose object is gone."""
        self._was_urgent.discard(key)
        if not self.is_busy(key) and key not in self.timers:  # Runs can loop with no object.
            self.series.end(key)

    def pending(self, key: Key) -> Work | None:
        """Return the causes that have arrived for a key since its run started."""
        return self._deferred.get(key)

    def is_busy(self, key: Key) -> bool:
        return any(key in place for place in (self._running, self.ready, self.held, self._deferred))

    def done(self, key: Key, timer: Timer | None = None, *, drop_own_writes: bool = False) -> None:
        """Unlock the key, and schedule its next run if a timer or a new change asks for one."""
        self._running.remove(key)
        self.series.run_ended(key)
        work = self._deferred.get(key)
        own = work is not None and work.only_own_writes
        if self._retry_limit and not (timer and timer.follows_failure):
            self._retry_limit.forget(key)
        if timer:
            not_before = self.series.not_before(key)
            self._set_timer(key, replace(timer, at=not_before) if timer.at < not_before else timer)
        if own and drop_own_writes:
            del self._deferred[key]
        elif work and not (own and timer and timer.type == "retry"):
            self._make_ready(key)

    def set_paused(self, is_paused: Callable[[Key], bool]) -> None:
        """Sort the due work into `held` and `ready` again, by the new pauses."""
        self._is_paused = is_paused
        due = sorted([*self.held.values(), *self.ready.values()], key=lambda work: work.ready_at)
        self.held, self.ready = {}, OrderedDict()
        for work in due:
            (self.held if is_paused(work.key) else self.ready)[work.key] = work
        self._urgent = OrderedDict((k, work) for k, work in self.ready.items() if work.is_urgent)

    def bring_forward(self, seconds: float) -> None:
        self.timers = {key: replace(t, at=t.at - seconds) for key, t in self.timers.items()}
        self._heap = [(at - seconds, key) for at, key in self._heap]
        for limit in (self.series, self._run_bucket, self._retry_limit):
            if limit:
                limit.bring_forward(seconds)
        self.fire_timers()

    def fire_timers(self) -> None:
        now, self._next_token_at = self._clock(), math.inf
        while (at := self.next_timer()) is not None and at <= now:
            _, key = heapq.heappop(self._heap)
            if self._postpone_retry(key):
                continue
            work, timer = self._deferred.setdefault(key, Work(key)), self.timers.pop(key)
            if timer.type != "updated":
                work.add(timer.as_cause())
                work.is_urgent |= timer.type == "retry" and key in self._was_urgent
            self._make_ready(key)

    def _postpone_retry(self, key: Key) -> bool:
        """Apply the limit on retries to a timer that is due, and return whether that moved it."""
        timer = self.timers[key]
        if not (self._retry_limit and timer.follows_failure) or timer.is_rate_limited:
            return False
        at = self._retry_limit.start_time(key, timer.at)
        if at <= timer.at:
            return False
        delay = timer.delay + at - timer.at
        self._set_timer(key, replace(timer, at=at, delay=delay, is_rate_limited=True))
        return True

    def next_wake(self) -> float | None:
        """Return when time alone will next let a run start."""
        timer_at = self.next_timer()
        at = min(math.inf if timer_at is None else timer_at, self._next_token_at)
        return None if at == math.inf else at

    def next_timer(self) -> float | None:
        while self._heap:
            at, key = self._heap[0]
            if (timer := self.timers.get(key)) and timer.at == at:
                return at
            heapq.heappop(self._heap)
        return None

    def _make_ready(self, key: Key) -> None:
        """Make the key's deferred work due, unless the rate limit delays it."""
        not_before = self.series.not_before(key)
        if not_before > self._clock() and self._deferred[key].is_self_triggered:
            if key not in self.timers or self.timers[key].at > not_before:
                self._set_timer(key, Timer(not_before, "updated"))
            return
        self.timers.pop(key, None)
        work = self._deferred.pop(key)
        work.ready_at = self._clock()
        self.series.run_is_due(key)
        self.adds += 1
        (self.held if self._is_paused(key) else self.ready)[key] = work
        if work.is_urgent and key in self.ready:
            self._urgent[key] = work

    def _set_timer(self, key: Key, timer: Timer) -> None:
        self.timers[key] = timer
        self.delayed_adds += 1
        heapq.heappush(self._heap, (timer.at, key))
        if len(self._heap) > 2 * len(self.timers) + 64:
            self._heap = sorted((timer.at, key) for key, timer in self.timers.items())
