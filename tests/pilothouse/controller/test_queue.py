"""Rules of the queue that hold under any order of events."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import OLDEST_EVERY, Queue, Timer
from pilothouse.controller.series import LIMIT_AFTER
from tests.support.seeded import SEEDED
from tests.support.things import Thing

KEYS = [("", name) for name in "abc"]


class QueueModel(RuleBasedStateMachine):
    """No key is lost, runs twice at once, or starts while paused."""

    def __init__(self):
        super().__init__()
        self.now = 0
        self.queue = Queue(lambda: self.now)
        self.running, self.paused = set(), set()
        self.owed = set()  # must run again, some time
        self.urgent = set()  # must run again, with no wait

    @precondition(lambda self: self.running)
    @rule(data=st.data())
    def loop_past_the_limit(self, data):
        key = data.draw(st.sampled_from(sorted(self.running)))
        self.queue.series.run_started(key, is_self_triggered=True).runs = LIMIT_AFTER

    @rule(key=st.sampled_from(KEYS), own=st.booleans(), times=st.sampled_from([1, 1, 25]))
    def add(self, key, own, times):
        for _ in range(times):
            self.queue.add(key, Cause("updated", Thing, key, own_write=own))
        self.owed.add(key)
        if not own:
            self.urgent.add(key)

    @rule()
    def start(self):
        if work := self.queue.pop():
            assert work.causes
            assert work.key in self.owed - self.running - self.paused
            self.running.add(work.key)
            self.owed.discard(work.key)
            self.urgent.discard(work.key)

    @precondition(lambda self: self.running)
    @rule(
        data=st.data(),
        timer=st.sampled_from([None, "retry", "requeue"]),
        delay=st.integers(0, 5),
    )
    def finish(self, data, timer, delay):
        key = data.draw(st.sampled_from(sorted(self.running)))
        self.running.remove(key)
        self.queue.done(key, timer and Timer(self.now + delay, timer, delay))
        if timer:
            self.owed.add(key)

    @rule(keys=st.sets(st.sampled_from(KEYS)))
    def pause(self, keys):
        self.paused = keys
        self.queue.set_paused(keys.__contains__)

    @rule(seconds=st.integers(1, 4))
    def wait(self, seconds):
        self.now += seconds

    @invariant()
    def someone_elses_change_never_waits_on_a_timer(self):
        assert self.urgent - self.running <= {*self.queue.ready, *self.queue.held}

    @invariant()
    def the_order_has_each_ready_key_once(self):
        assert sorted(work.key for work in self.queue.in_order()) == sorted(self.queue.ready)

    def teardown(self):
        self.pause(set())
        while self.running:
            self.queue.done(self.running.pop())
        self.wait(100)
        for _ in KEYS:
            self.start()
        assert self.owed == set()
        assert (self.queue.pop(), self.queue.timers) == (None, {})


TestQueue = QueueModel.TestCase
TestQueue.settings = settings(SEEDED, max_examples=150, stateful_step_count=40)


def listed(count):
    queue = Queue(lambda: 0)
    for number in range(count):
        queue.add(("", f"listed-{number}"), Cause("startup"), is_routine=True)
    return queue


def test_an_edit_goes_ahead_of_the_first_listing_and_so_does_what_follows_from_it():
    queue, key = listed(100), ("", "listed-99")
    queue.add(key, Cause("updated", Thing, key))
    assert queue.pop().key == key

    queue.add(key, Cause("updated", Thing, key, own_write=True))
    queue.done(key)
    assert queue.pop().key == key
    queue.done(key, Timer(0, "retry"))
    assert queue.pop().key == key

    queue.done(key, Timer(0, "period"))
    first = queue.pop().key
    queue.add(first, Cause("updated", Thing, first, own_write=True))
    queue.done(first)
    assert [work.key for work in queue.in_order()][-2:] == [key, first]


def test_endless_edits_do_not_starve_the_first_listing():
    queue, key = listed(10), ("", "busy")
    for _ in range(10 * OLDEST_EVERY):
        queue.add(key, Cause("updated", Thing, key))
        queue.done(queue.pop().key)
    assert set(queue.ready) <= {key}
