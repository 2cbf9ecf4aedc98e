"""`--observe '*.GROUP'` and `--observe '*'`, while CRDs come, change and go."""

import pytest
import yaml

from pilothouse import Kind
from pilothouse.observe import kinds, searches
from pilothouse.testing import eventually
from tests.support.findings import findings, only
from tests.support.things import CRD, GROUP, Account, Thing, crd, do_nothing


@pytest.fixture(autouse=True)
def quick_looks(monkeypatch):
    for search in (searches.NamedSearch, searches.GroupSearch, searches.CustomSearch):
        monkeypatch.setattr(search, "look_every", 0.1)


@pytest.fixture
def group(cluster):
    """An API group of the test's own, whose CRDs are deleted afterwards."""
    yield (group := f"{cluster.namespace}.example.com")
    cluster.stop()
    for each in cluster.client.list(CRD):
        if each["spec"]["group"] == group:
            cluster.client.delete(each)


def statuses(running):
    return running.thread.snapshot()["observed"]


def wait_observing(running, group, *expected):
    """Wait until the group's observed kinds are just these, each listed once and watched."""

    def check():
        own = (each for each in statuses(running) if each["api_version"].startswith(f"{group}/"))
        assert sorted((e["api_version"], e["kind"], e["state"]) for e in own) == sorted(
            (kind.api_version, kind.kind, "watching") for kind in expected
        )
        return True

    eventually(check)


def cached(running, group):
    watches = running.thread.snapshot()["watches"]
    return {each["kind"] for each in watches if each["api_version"].startswith(f"{group}/")}


def problems(running):
    return [each["detail"] for each in statuses(running) if not each["kind"]]


def watch_task(running, kind):
    """Return the informer's task, which ends when its watches do."""
    return running.thread.call(lambda runtime: runtime.connection.cache.of_kind(kind)[0]._task)


@pytest.mark.parametrize("pattern", ["*.{group}", "*"])
def test_a_wildcard_follows_a_crd_from_its_creation_to_its_deletion(
    cluster, client, observe, group, pattern
):
    old, new = Kind(f"{group}/v1", "Boat"), Kind(f"{group}/v2", "Boat")
    running = observe(pattern.format(group=group))

    definition = client.create(crd(old))
    wait_observing(running, group, old)
    client.create(old.new("a"))
    eventually(lambda: cluster.changes)
    first_watch = watch_task(running, old)

    versions = crd(old, versions=("v2", "v1"))["spec"]["versions"]
    versions[1]["served"] = False
    client.patch(definition, {"spec": {"versions": versions}})
    wait_observing(running, group, new)
    assert first_watch.done()

    client.delete(definition)
    wait_observing(running, group)
    assert cached(running, group) == set()
    observed = running.thread.call(lambda runtime: list(runtime._context.observed))
    assert group not in {informer.kind.group for informer in observed}
    assert [(e["event"], e["api_version"]) for e in cluster.changes if e["kind"] == "Boat"] == [
        ("created", old.api_version),
        ("deleted", new.api_version),
    ]


def test_a_kind_that_is_named_or_reconciled_keeps_its_watch(client, observe, group):
    named, reconciled, other = (Kind(f"{group}/v1", each) for each in ("Named", "Run", "Other"))
    running = observe(
        f"*.{group}",
        f"named.{group}",
        setup=lambda manager: manager.add_controller("run", do_nothing, kind=reconciled),
    )
    assert "serves no kind in the API group" in problems(running)[-1]
    definitions = [client.create(crd(kind)) for kind in (named, reconciled, other)]
    wait_observing(running, group, named, reconciled, other)
    eventually(lambda: problems(running) == [])

    for definition in definitions:
        client.delete(definition)
    eventually(lambda: [each["kind"] for each in statuses(running)] == ["Named", ""])
    assert cached(running, group) == {"Named", "Run"}

    def failing():
        running.clock.advance(5)
        return {each["kind"] for each in findings(running) if each["code"] == "watch-failing"}

    eventually(lambda: failing() == {"Named", "Run"})


def test_a_named_kind_follows_its_crd_to_another_version(client, observe, group):
    old, new = Kind(f"{group}/v1", "Boat"), Kind(f"{group}/v2", "Boat")
    definition = client.create(crd(old))
    running = observe(f"boats.{group}")
    wait_observing(running, group, old)

    versions = crd(old, versions=("v2", "v1"))["spec"]["versions"]
    versions[1]["served"] = False
    client.patch(definition, {"spec": {"versions": versions}})
    wait_observing(running, group, new)


def test_a_kind_that_is_no_longer_served_leaves_no_finding_about_its_objects(
    client, observe, group
):
    boat = Kind(f"{group}/v1", "Boat")
    definition = client.create(crd(boat))
    running = observe(f"*.{group}")
    wait_observing(running, group, boat)
    client.delete(client.create(boat.new("a", metadata={"finalizers": ["example.com/x"]})))
    only(running, "stuck-deletion", "example.com/x", step=60)

    (version,) = definition["spec"]["versions"]
    client.patch(definition, {"spec": {"versions": [version | {"served": False}]}})
    wait_observing(running, group)
    assert findings(running) == []
    client.patch(definition, {"spec": {"versions": [version]}})  # The clean-up needs it served.
    wait_observing(running, group, boat)
    client.remove_finalizer(client.get(boat, "a"), "example.com/x")


def test_overlapping_patterns_observe_each_kind_once(cluster, client, observe):
    running = observe("*", f"*.{GROUP}", f"things.v1.{GROUP}")
    others = [Kind(f"{GROUP}/v1", each) for each in ("Statusless", "Strict", "Zone")]
    wait_observing(running, GROUP, Thing, *others)

    client.delete(client.create(Thing.new("a")))
    eventually(lambda: len(cluster.changes) >= 2)
    assert [each["event"] for each in cluster.changes] == ["created", "deleted"]
    custom = {each["spec"]["group"] for each in client.list(CRD)}
    assert {e["api_version"].rpartition("/")[0] for e in statuses(running) if e["kind"]} <= custom


def test_each_kind_of_a_group_comes_in_its_preferred_version(observe):
    found = {each["kind"]: each["api_version"] for each in statuses(observe(f"*.{GROUP}"))}

    assert (found["Thing"], found["Zone"]) == (f"{GROUP}/v2", f"{GROUP}/v1")


def test_a_group_with_nothing_to_watch_says_so(observe):
    assert problems(observe("*.authentication.k8s.io")) == [
        "No kind of the API group authentication.k8s.io can be watched."
    ]


def test_a_refused_kind_does_not_stop_the_others(cluster, observe):
    account = Account(cluster)
    account.grant("*", "list", "watch")  # A Role does not cover Zones, which are cluster-scoped.
    running = observe(f"*.{GROUP}", via=account.config)

    def refused():
        return [each["kind"] for each in statuses(running) if each["state"] != "watching"]

    eventually(lambda: refused() == ["Zone"])
    assert "zones" in only(running, "watch-failing", "cannot watch", step=5)["snippet"]


def test_all_custom_kinds_need_the_rule_that_the_message_gives(cluster, client, observe):
    account = Account(cluster)
    running = observe("*", via=account.config)
    (problem,) = problems(running)

    rbac, name = "rbac.authorization.k8s.io", cluster.namespace
    rule = yaml.safe_load(problem[problem.index("{") :])
    client.create(Kind(f"{rbac}/v1", "ClusterRole").new(name, rules=[rule]))
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    subject = {"kind": "ServiceAccount", "name": account.name, "namespace": cluster.namespace}
    binding = Kind(f"{rbac}/v1", "ClusterRoleBinding").new(name, roleRef=role, subjects=[subject])
    client.create(binding)
    eventually(lambda: "Thing" in [each["kind"] for each in statuses(running)])
    assert problems(running) == []


def test_kinds_over_the_limit_are_named_and_displace_no_other(client, observe, group, monkeypatch):
    monkeypatch.setattr(kinds, "MAX_WILDCARD_KINDS", 1)
    early, late = Kind(f"{group}/v1", "Yacht"), Kind(f"{group}/v1", "Boat")
    definition = client.create(crd(early))
    running = observe(f"*.{group}", "configmaps")
    wait_observing(running, group, early)

    client.create(crd(late))
    assert f"leaves out boats.{group}" in eventually(lambda: problems(running))[0]
    wait_observing(running, group, early)

    client.delete(definition)
    wait_observing(running, group, late)
    assert problems(running) == []
