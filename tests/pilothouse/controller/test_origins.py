"""What each run goes back to: an edit, the manager's start, or routine work."""

from types import SimpleNamespace

import pytest

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.origins import EDIT_REQUEUES_FOR, SOON, Origins, WriteOrigins
from tests.support.things import ConfigMap, Thing

KEY, CHILD = ("default", "a"), ("default", "child")
STARTUP, PERIOD, REQUEUE, RETRY = map(Cause, ("startup", "period", "requeue", "retry"))
EDIT = Cause("updated", Thing, KEY, ("spec.size",), writer="kubectl")
CHILD_STATUS = Cause("updated", ConfigMap, CHILD, ("status.ready",), writer="kubelet")
OWN_FINALIZER = Cause("updated", Thing, KEY, ("metadata.finalizers",), own_write=True)
OWN_WRITE = Cause("updated", ConfigMap, CHILD, ("data.a",), own_write=True)
SIBLINGS_WRITE = Cause("updated", ConfigMap, CHILD, ("data.a",), writer="shop/sibling")
SPEC_BY_OPERATOR = {"manager": "shop/site", "fieldsV1": {"f:spec": {}}}


def thing(*, status=None, **metadata):
    obj = Thing.new("a", "default", status=status or {})
    obj["metadata"] |= {"generation": 2, **metadata}
    return CachedObject(obj)


def ended_run(origin, *, outcome="success", delay=None, waiting_for="", has_written=False):
    return SimpleNamespace(
        work=SimpleNamespace(key=KEY),
        context=SimpleNamespace(origin=origin, withdrawn_because=""),
        journal=SimpleNamespace(changes={("uid", "1")} if has_written else set()),
        outcome=outcome,
        asked_delay=delay,
        waiting_for=waiting_for,
    )


class Runs:
    """One object's runs. Each call of `run` is a whole run, and returns its origin."""

    def __init__(self):
        self.writes, self.entry = WriteOrigins(), thing()
        self.now = 0
        self.origins = Origins(
            "shop",
            Thing,
            self.writes,
            lambda cause: cause.writer == SIBLINGS_WRITE.writer,
            lambda: self.now,
        )

    def run(self, *causes, **ending):
        origin = self.origins.begin(KEY, causes, self.entry)
        self.origins.end(ended_run(origin, **ending))
        return origin

    def tick(self, handler, **ending):
        origin = self.origins.begin_timer(KEY, handler)
        self.origins.end_timer(ended_run(origin, **ending), handler)
        return origin


@pytest.fixture
def runs():
    return Runs()


def test_a_start_an_edit_and_a_period_each_have_their_origin(runs):
    causes = STARTUP, PERIOD, EDIT, PERIOD
    assert [runs.run(each) for each in causes] == ["start", "routine", "edit", "routine"]


def test_an_edit_wins_over_the_other_causes_of_its_run(runs):
    assert runs.run(STARTUP, EDIT, PERIOD) == "edit"


@pytest.mark.parametrize(
    ("entry", "origin"),
    [
        (thing(status={"observedGeneration": 2}), "start"),
        (thing(status={"observedGeneration": 1}), "edit"),
        (thing(status={"observedGeneration": 1}, managedFields=[SPEC_BY_OPERATOR]), "start"),
        (thing(deletionTimestamp="2030-01-01T00:00:00Z"), "edit"),
    ],
)
def test_an_object_may_show_an_edit_from_while_no_manager_ran(runs, entry, origin):
    runs.entry = entry
    assert runs.run(STARTUP) == origin


@pytest.mark.parametrize(("first", "origin"), [(STARTUP, "start"), (EDIT, "edit")])
@pytest.mark.parametrize(
    ("ending", "goes_on"),
    [
        ({"outcome": "error"}, True),
        ({"outcome": "requeue", "delay": 60, "waiting_for": "a certificate"}, True),
        ({"outcome": "requeue", "delay": 1, "has_written": True}, True),
        ({"outcome": "requeue", "delay": 1}, False),
        ({"outcome": "requeue", "delay": SOON, "has_written": True}, False),
    ],
)
def test_unfinished_work_keeps_its_origin_but_polling_does_not(
    runs, first, origin, ending, goes_on
):
    runs.run(first, **ending)
    runs.now = EDIT_REQUEUES_FOR
    assert runs.run(REQUEUE) == (origin if goes_on else "routine")


def test_a_wait_keeps_its_origin_though_an_earlier_run_only_added_a_finalizer(runs):
    runs.run(EDIT, has_written=True)
    assert runs.run(OWN_FINALIZER, outcome="requeue", delay=30, waiting_for="a volume") == "edit"
    assert [runs.run(REQUEUE), runs.run(PERIOD)] == ["edit", "routine"]


@pytest.mark.parametrize(("first", "origin"), [(STARTUP, "routine"), (EDIT, "edit")])
def test_a_childs_new_status_continues_an_edit_but_not_a_start(runs, first, origin):
    runs.run(first)
    assert runs.run(CHILD_STATUS) == origin


@pytest.mark.parametrize("cause", [OWN_WRITE, SIBLINGS_WRITE])
@pytest.mark.parametrize("origin", ["edit", "start", "routine"])
def test_the_operators_own_write_passes_on_the_origin_of_its_run(runs, cause, origin):
    runs.run(STARTUP)
    runs.writes.note(ConfigMap, CHILD, origin)
    assert runs.run(cause) == origin


def test_someone_elses_change_to_what_a_start_wrote_is_an_edit(runs):
    runs.run(STARTUP)
    runs.writes.note(ConfigMap, CHILD, "start")
    assert runs.run(Cause("deleted", ConfigMap, CHILD)) == "edit"


def test_news_of_an_object_that_is_gone_is_not_part_of_the_start(runs):
    runs.entry = None
    assert runs.run(STARTUP) == "start"
    runs.origins.forget(KEY)
    assert runs.run(CHILD_STATUS) == "routine"


def test_only_a_timers_first_call_after_a_start_or_an_edit_shares_its_origin(runs):
    def ticks():
        return [runs.tick(name) for name in ("sync", "sync", "audit")]

    assert ticks() == ["start", "routine", "start"]
    runs.run(EDIT)
    assert ticks() == ["edit", "routine", "edit"]


def test_the_retry_of_a_timers_first_call_shares_the_origin_too(runs):
    runs.run(EDIT)
    outcomes = "error", "success", "error", "success"
    origins = [runs.tick("sync", outcome=each) for each in outcomes]
    assert origins == ["edit", "edit", "routine", "routine"]


def test_a_new_term_as_the_leader_is_a_new_start(runs):
    runs.run(EDIT, outcome="error")
    assert runs.run(RETRY) == "edit"
    runs.origins.clear()
    assert runs.run(STARTUP) == "start"


@pytest.mark.parametrize(
    ("cause", "origin"),
    [
        (EDIT, "edit"),
        (Cause("updated", Thing, KEY, ("metadata.labels.chart",), writer="helm"), "start"),
        (Cause("updated", ConfigMap, CHILD, ("data.a",), writer="kubectl"), "start"),
    ],
)
def test_only_an_edit_of_the_object_itself_takes_its_first_run_from_the_start(runs, cause, origin):
    assert runs.run(STARTUP, cause) == origin


def test_a_requeue_soon_after_an_edit_is_its_next_step(runs):
    runs.run(EDIT, outcome="requeue", delay=30, has_written=True)
    runs.now = 30
    assert runs.run(REQUEUE) == "edit"


@pytest.mark.parametrize(
    ("before", "after", "origin"),
    [
        ({"generation": 1}, {"generation": 1}, "start"),
        ({"generation": 1}, {"generation": 2}, "edit"),
        ({}, {"managedFields": [{"manager": "kubelet", "subresource": "status"}]}, "start"),
        ({}, {"managedFields": [{"manager": "kubectl"}]}, "edit"),
    ],
)
def test_a_child_whose_metadata_alone_is_watched_can_report_a_status(runs, before, after, origin):
    old, new = (CachedObject({"metadata": {"name": "child", **each}}) for each in (before, after))
    runs.run(STARTUP, outcome="requeue", delay=60, waiting_for="the child")
    change = Change("updated", new, old, is_metadata=True)
    assert runs.run(cause_of(change, ConfigMap, "shop/site")) == origin
