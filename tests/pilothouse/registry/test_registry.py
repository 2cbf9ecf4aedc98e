"""Registering twice never crashes and never drops a handler unseen."""

import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

from pilothouse import Kind, Manager, Watch, any_of, labels_changed
from tests.support.things import ConfigMap, Thing, ThingV2, Zone, do_nothing

VALIDATE = "/validate-test-example-com-v1-thing"


async def another(request, client):
    pass


def add_the_defaulter(manager):
    manager.add_defaulter(
        Thing,
        do_nothing,
    )


def summary(manager):
    return [
        (each["code"], each["severity"], [claimant["serving"] for claimant in each["claimants"]])
        for each in manager.registry.conflicts()
    ]


def served(manager):
    hooks = manager.registry.describe()["webhooks"]
    return {hook["path"]: [handler["name"] for handler in hook["handlers"]] for hook in hooks}


def test_a_claimant_names_the_call_and_who_called_it():
    manager = Manager()
    add_the_defaulter(manager)
    manager.add_defaulter(Thing, do_nothing, path="/mutate-test-example-com-v1-thing")
    line = inspect.currentframe().f_lineno

    assert summary(manager) == [("duplicate-webhook", "info", [True, False])]
    first, second = manager.registry.conflicts()[0]["claimants"]
    assert (first["file"], first["line"]) == (
        __file__,
        add_the_defaulter.__code__.co_firstlineno + 1,
    )
    assert first["code"] == "manager.add_defaulter(Thing, do_nothing)"
    assert (first["called_from"]["line"], second["line"]) == (line - 2, line - 1)


def test_different_webhooks_on_a_path_are_all_served_even_for_kinds_whose_paths_collide():
    manager = Manager()
    manager.add_validator(Thing, do_nothing)
    manager.add_validator(Thing, another)
    manager.add_validator(Kind("test-example.com/v1", "Thing"), do_nothing)

    assert summary(manager) == [("shared-webhook-path", "warning", [True] * 3)]
    assert served(manager) == {VALIDATE: ["do_nothing", "another", "do_nothing"]}


@pytest.mark.parametrize(
    ("path", "moved_to"), [("/hook", VALIDATE), (VALIDATE, f"{VALIDATE}-validating")]
)
def test_the_later_of_a_defaulter_and_a_validator_on_one_path_moves(path, moved_to):
    manager = Manager()
    manager.add_defaulter(Thing, do_nothing, path=path)
    manager.add_validator(Thing, another, path=path)

    assert summary(manager) == [("webhook-path-clash", "error", [True, True])]
    assert served(manager) == {path: ["do_nothing"], moved_to: ["another"]}


def test_the_same_controller_from_many_threads_runs_once(cluster, client):
    def setup(manager):
        def register(_):
            manager.add_controller("thing", do_nothing, kind=Thing, when=any_of(labels_changed))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(register, range(8)))
        assert summary(manager) == [("duplicate-controller", "info", [True] + [False] * 7)]

    client.create(Thing.new("a"))
    cluster.run(setup)
    cluster.settle()
    assert len(cluster.reconciles) == 1


def test_a_name_clash_runs_the_first_and_lists_the_other_as_refused(cluster, client, start):
    def setup(manager):
        manager.add_controller("thing", do_nothing, kind=Thing)
        manager.add_controller("thing", another, kind=Zone)

    client.create(Thing.new("a"))
    client.create(Zone.new("a"))
    snapshot = start(setup).wait_running().thread.snapshot()
    cluster.settle()

    assert [run["kind"] for run in cluster.reconciles] == ["Thing"]
    assert [(c["key"], c["state"]) for c in snapshot["controllers"]] == [
        ("thing", "running"),
        ("thing#2", "refused"),
    ]
    (conflict,) = snapshot["conflicts"]
    assert (conflict["code"], conflict["severity"]) == ("controller-name-clash", "error")
    assert "differ in: reconciler, kind" in conflict["message"]


def test_two_versions_of_a_kind_both_run_with_a_warning(cluster, client):
    def setup(manager):
        manager.add_controller("old", do_nothing, kind=Thing)
        manager.add_controller("new", do_nothing, kind=ThingV2)

    client.create(Thing.new("a"))
    cluster.run(setup)
    cluster.settle()
    assert sorted(run["controller"] for run in cluster.reconciles) == ["new", "old"]
    assert [(c["code"], c["severity"]) for c in cluster.conflicts] == [
        ("version-overlap", "warning")
    ]


def test_what_is_no_conflict(cluster, client):
    def setup(manager):
        manager.add_controller("first", do_nothing, kind=Thing)
        manager.add_controller("second", do_nothing, kind=Thing)
        manager.add_controller("same-group", do_nothing, kind=Zone)

    client.create(Thing.new("a"))
    cluster.run(setup, name="one")
    cluster.run(setup, name="two")
    cluster.settle()
    assert (cluster.conflicts, len(cluster.reconciles)) == ([], 4)


def with_options(**options):
    return lambda manager: manager.add_controller("a", do_nothing, kind=Thing, **options)


@pytest.mark.parametrize(
    ("register", "text"),
    [
        (lambda m: m.add_controller("a b", do_nothing, kind=Thing), "controller's name must be"),
        (
            lambda m: m.add_controller("a", lambda request: None, kind=Thing),
            r"function of \(request, client\)",
        ),
        (lambda m: m.add_controller("a", do_nothing, kind="Thing"), "kind must be a Kind"),
        (lambda m: m.add_controller("a", do_nothing, kind=Thing, owns=ConfigMap), "are lists"),
        (
            lambda m: m.add_controller("a", do_nothing, kind=Thing, watches=[ConfigMap]),
            "must hold Watch",
        ),
        (lambda m: m.add_controller("a", do_nothing, kind=Thing, workers=0), "1 or more"),
        (
            lambda m: m.add_controller("a", do_nothing, kind=Thing, progress_deadline=0),
            "progress_deadline must be above 0",
        ),
        (
            lambda m: m.add_controller("a", do_nothing, kind=Thing, period="5m"),
            "seconds or a timedelta",
        ),
        (
            lambda m: m.add_controller("a", do_nothing, kind=Thing, labels="a b"),
            "not a label selector",
        ),
        (with_options(ready_condition="yes"), "ready_condition must be True or False"),
        (with_options(on_delete=lambda obj: None), r"function of \(obj, client\)"),
        (with_options(finalizer="example.com/dns"), "give on_delete too"),
        (with_options(on_delete=do_nothing, finalizer="dns"), "not a valid finalizer"),
        (with_options(backoff=5), r"such as backoff=\(1, 60\)"),
        (with_options(backoff=(0, 5)), "must be above 0"),
        (with_options(backoff=(60, 1)), "60 s, is above its longest"),
        (with_options(rate=0), "rate must be a number of runs"),
        (with_options(rate=float("nan")), "rate must be a number of runs"),
        (lambda m: Watch(Thing, do_nothing), "plain function"),
        (lambda m: m.add_validator(Thing, do_nothing, path="hook/"), "webhook's path"),
        (lambda m: m.add_validator(Thing, do_nothing, operations=["PATCH"]), "operations must be"),
        (lambda m: m.add_validator(Thing, do_nothing, timeout=31), "at most 30 seconds"),
        (lambda m: m.add_runnable("a", lambda client: None), "async def"),
        (lambda m: Kind("Thing", "example.com/v1"), "not an API version and a kind"),
    ],
)
def test_a_mistake_is_refused_where_it_is_made_and_leaves_nothing_behind(register, text):
    manager = Manager()
    with pytest.raises((TypeError, ValueError), match=text):
        register(manager)
    assert manager.registry.describe() == {"controllers": [], "webhooks": [], "conflicts": []}
