"""What counts as a loop and what as progress, for runs, spins and observed objects alike."""

import base64
import random
import string
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from pilothouse import Kind
from pilothouse.controller.causes import Cause
from pilothouse.diagnosis.loops import HotLoops, ObservedHotLoops, Spinning
from tests.support.scripts import KEY, Script
from tests.support.things import ConfigMap, Thing

WORDS = "fetch unpack verify stop drain snapshot copy-data migrate reindex warm-caches up".split()  # noqa: SIM905
STEP = 0.2  # Seconds.


def at(now, **later):
    return datetime.fromtimestamp(now, UTC) + timedelta(**later)


def token(rng):
    return rng.randbytes(16).hex()


# Each takes the step's number, the time and a random generator, and returns the fields' values.
NOTHING_NEW = {
    "the time": lambda n, now, rng: [at(now).isoformat()],
    "the time in another zone": lambda n, now, rng: [f"{at(now, hours=-8):%Y-%m-%d %H:%M:%S.%f}"],
    "the time in a sentence": lambda n, now, rng: [f"Checked 3 disks at {at(now):%H:%M:%S.%f}"],
    "the time as digits": lambda n, now, rng: [f"backup-{at(now):%Y%m%d%H%M%S%f}"],
    "the time as Go prints it": lambda n, now, rng: [f"{at(now)} UTC m=+{n * STEP:.3f}"],
    "an expiry": lambda n, now, rng: [at(now, days=365).isoformat()],
    "epoch seconds": lambda n, now, rng: [now],
    "epoch milliseconds": lambda n, now, rng: [int(now * 1000)],
    "epoch nanoseconds as text": lambda n, now, rng: [str(int(now * 1e9))],
    "a flip": lambda n, now, rng: ["ab"[n % 2]],
    "a number that goes round": lambda n, now, rng: [n % 3],
    "a list that grows and shrinks": lambda n, now, rng: [["a", "b"][: 1 + n % 2]],
    "a condition's time and generation": lambda n, now, rng: [
        [{"type": "Ready", "observedGeneration": n, "lastTransitionTime": at(now).isoformat()}]
    ],
}
NO_PROGRESS = {
    "letters": lambda n, now, rng: ["".join(rng.choices(string.ascii_lowercase, k=10))],
    "hex": lambda n, now, rng: [token(rng)],
    "a UUID": lambda n, now, rng: [str(uuid.UUID(token(rng)))],
    "a random number": lambda n, now, rng: [rng.random()],
    "a certificate": lambda n, now, rng: [
        base64.b64encode(rng.randbytes(rng.randrange(900, 1300))).decode()
    ],
    "shuffled words": lambda n, now, rng: [",".join(rng.sample(WORDS, 11))],
    "a shuffled list of numbers": lambda n, now, rng: [rng.sample(range(8000, 8020), 20)],
}
PROGRESS = {
    "a counter": lambda n, now, rng: [n],
    "a countdown": lambda n, now, rng: [5000 - n],
    "a fraction": lambda n, now, rng: [n / 5000],
    "n of m": lambda n, now, rng: [f"Copied {n} of 5000"],
    "n of m after a file's name": lambda n, now, rng: [f"{token(rng)}.png ({n} of 5000)"],
    "a counter beside the time": lambda n, now, rng: [n, at(now).isoformat()],
    "a counter beside a checksum": lambda n, now, rng: [n, token(rng)],
    "a slow counter beside a cursor": lambda n, now, rng: [n // 60, token(rng)],
    "bytes that look like an epoch": lambda n, now, rng: [1_000_000_000 + n * 4096],
    "an offset in each shard": lambda n, now, rng: [n % 50, WORDS[n // 50 % 11]],
    "a counter after a preparation": lambda n, now, rng: [WORDS[n] if n < 11 else f"Row {n}"],
    "a backfill by the hour": lambda n, now, rng: [at(1.6e9, hours=n).isoformat()],
    "a list that drains": lambda n, now, rng: [[WORDS[i % 11] for i in range(n, 400)]],
    "a counter in a large text": lambda n, now, rng: ["x" * 10_000 + f" {n}"],
}
NAMES = [("a", "b"), ("total", "done"), ("cursor", "pct"), ("currentNode", "lastTransitionTime")]


def hot_loop(script, content):
    script.run(script.write(content), causes=script.own_writes, takes=STEP)


def spinning(script, content):
    script.run(script.write(content), causes=[Cause("requeue")], delay=0, takes=STEP)


def observed(script, content):
    script.change(content, after=STEP)


WAYS = {hot_loop: HotLoops, spinning: Spinning, observed: ObservedHotLoops}
each_way = pytest.mark.parametrize("way", WAYS)


def steps_until_found(way, values, names=NAMES[0], steps=300):
    script, rng = Script(WAYS[way]), random.Random(0)
    for n in range(steps):
        way(script, {"status": dict(zip(names, values(n, script.clock.now(), rng), strict=False))})
        if script.findings():
            return n
    return None


@each_way
@pytest.mark.parametrize("case", NOTHING_NEW)
def test_writing_nothing_new_is_a_loop_after_ten_seconds(way, case):
    assert 10 <= steps_until_found(way, NOTHING_NEW[case]) * STEP < 12


@each_way
@pytest.mark.parametrize("case", NO_PROGRESS)
def test_new_values_with_no_progress_are_a_loop_after_75_steps(way, case):
    assert 75 <= steps_until_found(way, NO_PROGRESS[case]) < 95


@each_way
@pytest.mark.parametrize("case", PROGRESS)
def test_a_number_that_moves_one_way_is_progress(way, case):
    assert steps_until_found(way, PROGRESS[case]) is None


def test_a_job_that_counts_is_healthy_however_long():
    assert steps_until_found(hot_loop, PROGRESS["n of m"], steps=5000) is None


@pytest.mark.parametrize("case", [*NOTHING_NEW, *NO_PROGRESS, *PROGRESS])
def test_renaming_the_fields_changes_no_verdict(case):
    values = (NOTHING_NEW | NO_PROGRESS | PROGRESS)[case]
    assert len({steps_until_found(hot_loop, values, names, steps=100) for names in NAMES}) == 1


@pytest.mark.parametrize("case", [*NOTHING_NEW, *NO_PROGRESS])
def test_a_loop_whose_runs_take_300_ms_is_named_within_30_seconds(case):
    script, rng, values = Script(HotLoops), random.Random(0), (NOTHING_NEW | NO_PROGRESS)[case]
    for n in range(100):
        write = script.write({"status": {"a": values(n, script.clock.now(), rng)[0]}})
        script.run(write, causes=script.own_writes, takes=0.3)
    assert [each["code"] for each in script.findings()] == ["hot-loop"]


def test_a_slow_loop_takes_ten_runs():
    script = Script(HotLoops)
    for _ in range(13):  # The first three show that the object and the field are not new.
        assert not script.findings()
        write = script.write({"status": {"at": script.clock.now()}})
        script.run(write, causes=script.own_writes, takes=3)
    assert [each["paths"] for each in script.findings()] == [["status.at"]]


@pytest.mark.parametrize(
    ("kind", "codes"), [(ConfigMap, set()), (Kind("v1", "Event"), {"hot-loop"})]
)
def test_new_objects_are_progress_unless_they_are_events(kind, codes):
    script = Script(HotLoops)
    for n in range(300):
        time = script.write({"status": {"at": script.clock.now()}})
        script.run(
            time, script.write({"data": {}}, kind, f"child-{n}"), causes=script.own_writes[:1]
        )
        script.findings()
    assert script.codes == codes


def test_a_loop_after_a_long_job_names_only_its_own_path_and_resolves_with_progress():
    script = Script(HotLoops)
    for n in range(400):
        hot_loop(script, {"status": {"done": min(n, 300), "side": n % 2 if n > 300 else 0}})
    assert [each["paths"] for each in script.findings()] == [["status.side"]]
    hot_loop(script, {"status": {"done": 301, "side": 0}})
    assert script.findings() == []


@pytest.mark.parametrize(
    ("other", "is_loop"),
    [
        (Cause("updated", ConfigMap, KEY, ("status.ready",), writer="kube"), True),
        (Cause("updated", Thing, KEY, ("status.seen",), writer="operator/other"), True),
        (Cause("updated", ConfigMap, KEY, ("data.at",), writer="rival"), False),
        (Cause("updated", ConfigMap, ("default", "b"), ("status.ready",), writer="kube"), False),
        (Cause("updated", Thing, KEY, ("status.heartbeat",), writer="agent"), False),
        (Cause("updated", Thing, KEY, ("spec.size",), writer="kubectl"), False),
        (Cause("period"), False),
    ],
    ids=["report", "sister", "fight", "another object", "heartbeat", "edit", "timer"],
)
def test_which_other_causes_leave_a_loop_a_loop(other, is_loop):
    script = Script(HotLoops)
    for _ in range(200):
        write = script.write({"data": {"at": script.clock.now()}}, ConfigMap)
        script.run(write, causes=[*script.own_writes, other])
    assert bool(script.findings()) == is_loop


def test_reactions_with_no_own_write_to_blame_are_no_loop():
    script, sister = Script(HotLoops), Cause("updated", Thing, KEY, ("x",), writer="operator/other")
    for n in range(200):
        write = script.write({"status": {"at": script.clock.now()}})
        script.run(write, causes=script.own_writes if n < 2 else [sister])
    assert script.findings() == []


@pytest.mark.parametrize(
    ("delay", "takes", "codes"), [(0.05, 0.2, {"spinning"}), (0.1, 0.2, set()), (0, 0.3, set())]
)
def test_spinning_takes_a_short_run_and_a_short_wait(delay, takes, codes):
    script = Script(Spinning)
    for _ in range(100):
        script.run(delay=delay, takes=takes)
        script.findings()
    assert script.codes == codes


def test_spinning_outlasts_a_short_stall_and_resolves_once_runs_are_slow():
    script = Script(Spinning)
    for _ in range(150):
        script.run(delay=0)
    script.run(delay=0, takes=0.3)
    assert [each["code"] for each in script.findings()] == ["spinning"]

    for _ in range(4):
        script.run(delay=0, takes=0.3)
    assert not script.findings()


def test_a_slow_job_with_a_brief_run_now_and_then_is_not_spinning():
    script = Script(Spinning)
    for number in range(300):
        script.run(delay=0, takes=2 if number % 20 else 0.1)
        script.findings()
    assert not script.codes


@pytest.mark.parametrize(
    ("after", "writers", "codes"),
    [
        (0.9, ["go"], {"hot-loop"}),
        (1, ["go"], set()),
        (0.5, ["go", "rival"], set()),
        (0.5, ["operator/thing"], set()),
    ],
    ids=["loop", "poller", "fight", "our own"],
)
def test_an_observed_loop_is_one_other_writer_in_quick_succession(after, writers, codes):
    script = Script(ObservedHotLoops)
    for n in range(100):
        script.change({"status": {"side": n % 2}}, by=writers[n % len(writers)], after=after)
        script.findings()
    assert script.codes == codes
    script.clock.advance(10)
    assert script.findings() == []
