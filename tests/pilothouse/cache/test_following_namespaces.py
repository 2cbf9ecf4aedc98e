"""A manager that is given a pattern follows the namespaces as they come and go."""

import pytest

from pilothouse import Kind, Manager
from pilothouse.cache.reflector import WatchTimings
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.testing import eventually
from tests.support.findings import findings, raised, resolved
from tests.support.shops import Shops
from tests.support.things import ConfigMap, Thing, Zone, do_nothing, get_thing


@pytest.fixture
def shops(cluster):
    return Shops(cluster)


def things(reconcile=do_nothing, **options):
    return lambda manager: manager.add_controller("thing", reconcile, kind=Thing, **options)


def ran_in(cluster):
    return {run["namespace"] for run in list(cluster.reconciles)}


def watches(running, kind="Thing"):
    found = running.thread.snapshot()["watches"]
    return {each["namespace"]: each["state"] for each in found if each["kind"] == kind}


def ask(running, namespace, question="explain", *, own_only=False):
    about = {"kinds": [(Thing.api_version, "Thing")], "namespace": namespace, "name": "thing"}
    return running.thread.ask({"type": question, "own_only": own_only, **about}).result(10)


def test_watches_come_and_go_with_the_namespaces_and_need_rights_only_there(cluster, shops, start):
    shops.grant_namespaces()
    first, excluded = shops.open("a"), shops.open("test")
    pattern = f"{shops.pattern},!*-test"
    running = start(things(owns=[ConfigMap]), via=shops.account.config, namespaces=[pattern])
    eventually(lambda: ran_in(cluster) == {first})

    second = shops.open("b")
    eventually(lambda: ran_in(cluster) == {first, second})
    both = {first: "watching", second: "watching"}
    eventually(lambda: watches(running) == watches(running, "ConfigMap") == both)
    assert {each["namespace"] for each in ask(running, "", "locate")["objects"]} == both.keys()
    (answer,) = ask(running, excluded)["answers"]
    assert (answer["state"], pattern in answer["message"]) == ("namespace-not-watched", True)

    shops.close(first)
    eventually(lambda: watches(running) == watches(running, "ConfigMap") == {second: "watching"})
    assert running.controller()["sources"][0]["objects"] == 1


def test_warning_events_are_watched_in_a_new_namespace(shops, start):
    running = start(things(), namespaces=[shops.pattern])
    running.wait_detail("No namespace matches")
    namespace = shops.open("a")
    metadata = shops.client.get(Thing, "thing", namespace)["metadata"]
    about = {"apiVersion": Thing.api_version, "kind": "Thing"}
    about |= {key: metadata[key] for key in ("name", "namespace", "uid")}
    event = {"type": "Warning", "reason": "Broken", "involvedObject": about}
    shops.client.create(Kind("v1", "Event").new("broken", namespace, **event))

    def reasons():
        return [e["reason"] for each in ask(running, namespace)["health"] for e in each["events"]]

    eventually(lambda: reasons() == ["Broken"])


def test_no_match_watches_nothing_and_says_so(cluster, client, shops, start):
    client.create(Thing.new("thing"))
    running = start(things(), namespaces=[shops.pattern], observed=[KindPattern("configmaps", "")])

    controller = running.wait_detail(f"No namespace matches {shops.pattern}, so nothing is watched")
    assert (controller["state"], controller["sources"][0]["objects"]) == ("waiting", 0)
    assert controller["sources"][0]["namespaces"] == [shops.pattern]
    eventually(lambda: "No namespace matches" in running.thread.snapshot()["observed"][0]["detail"])
    assert ask(running, cluster.namespace, own_only=True)["exists"] is None
    assert ask(running, "", "locate", own_only=True)["objects"] == []

    namespace = shops.open("a")
    client.create(ConfigMap.new("settings", namespace))
    eventually(lambda: ran_in(cluster) == {namespace})
    eventually(lambda: running.thread.snapshot()["observed"][0]["objects"] == 1)
    running.wait_running()

    shops.close(namespace)
    running.wait_detail("No namespace matches")


def test_a_controller_of_a_cluster_scoped_kind_runs_while_nothing_matches(
    cluster, client, shops, start
):
    def setup(manager: Manager):
        manager.add_controller("zone", do_nothing, kind=Zone, owns=[ConfigMap])

    client.create(Zone.new(cluster.namespace))
    start(setup, namespaces=[shops.pattern]).wait_running()
    eventually(lambda: cluster.namespace in [run["name"] for run in cluster.reconciles])


def test_a_forbidden_namespace_is_a_finding_and_holds_no_other(cluster, shops, start):
    shops.grant_namespaces()
    allowed, early = shops.open("a"), shops.open("b", granted=False)
    running = start(things(), via=shops.account.config, namespaces=[shops.pattern])
    eventually(lambda: ran_in(cluster) == {allowed})
    late = shops.open("c", granted=False)
    eventually(lambda: watches(running).get(late) == "failing")

    shops.client.create(Thing.new("second", allowed))
    eventually(lambda: "second" in [run["name"] for run in cluster.reconciles])
    assert running.controller()["state"] == "running"
    running.clock.advance(5)
    eventually(lambda: f"Role in {early} and {late}" in raised(running, "watch-failing")["fix"])
    (answer,) = ask(running, late)["answers"]
    assert (answer["state"], "forbidden" in answer["message"]) == ("waiting", True)

    shops.grant(early)
    shops.grant(late)
    eventually(lambda: ran_in(cluster) == {allowed, early, late})
    resolved(running, "watch-failing")


def test_objects_have_no_health_while_their_namespace_is_forbidden(shops, start):
    shops.grant_namespaces()
    kept, lost = shops.open("a"), shops.open("b")
    # The rights are checked only when a watch starts, so the watches are kept short.
    options = {"namespaces": [shops.pattern], "watch_timings": WatchTimings(silence=2)}
    running = start(things(), via=shops.account.config, **options)

    def health():
        return [each["health"] for at in (kept, lost) for each in ask(running, at)["health"]]

    eventually(lambda: health() == ["healthy", "healthy"])
    shops.revoke(lost)
    eventually(lambda: health() == ["healthy", "unknown"])
    assert running.controller()["state"] == "running"
    shops.grant(lost)
    eventually(lambda: health() == ["healthy", "healthy"])


@pytest.mark.parametrize("labels", [None, "!skipped"])
def test_the_last_run_of_an_object_whose_namespace_is_gone_is_not_retried(
    cluster, shops, start, labels
):
    async def reconcile(request, client):
        await get_thing(request, client)

    shops.grant_namespaces()
    namespace = shops.open("a")
    running = start(
        things(reconcile, labels=labels), via=shops.account.config, namespaces=[shops.pattern]
    )
    eventually(lambda: cluster.reconciles)

    shops.close(namespace)

    eventually(lambda: len(cluster.reconciles) == 2)
    assert [each["type"] for each in cluster.reconciles[1]["triggers"]] == ["deleted"]
    controller = running.controller()
    assert (controller["waiting_count"], controller["failing_count"]) == (0, 0)


def test_a_refused_list_of_namespaces_is_a_finding_until_it_is_granted(cluster, shops, start):
    namespace = shops.open("a")
    running = start(things(), via=shops.account.config, namespaces=[shops.pattern])

    running.wait_detail(f"Cannot watch Namespaces, to find those that match {shops.pattern}")
    found = raised(running, "watch-failing", "cannot watch Namespaces")
    assert (found["controllers"], "[namespaces]" in found["snippet"]) == (["thing"], True)
    assert "Cannot watch Namespaces" in ask(running, namespace)["answers"][0]["message"]
    assert cluster.reconciles == []

    shops.grant_namespaces()
    eventually(lambda: ran_in(cluster) == {namespace})
    resolved(running, "watch-failing")


@pytest.mark.parametrize("has_pattern", [False, True])
def test_an_exact_name_needs_no_right_to_namespaces(cluster, shops, start, has_pattern):
    namespace = shops.open("a")
    namespaces = [namespace, *[shops.pattern] * has_pattern]
    running = start(things(), via=shops.account.config, namespaces=namespaces)

    eventually(lambda: ran_in(cluster) == {namespace})
    running.clock.advance(10)
    eventually(lambda: len(findings(running, "watch-failing")) == has_pattern)
