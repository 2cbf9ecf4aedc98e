"""Where the API server has ways of its own."""

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.things import ConfigMap, Thing

Namespace = Kind("v1", "Namespace")


def test_any_text_is_applied_unchanged(client):
    codes = [*range(0x100), 0x2028, 0x2029, 0xD7FF, 0xE000, 0xFDD0, 0xFEFF, 0xFFFD, 0xFFFE, 0xFFFF]
    spec = {f"k{chr(code)}": f" {chr(code)} \\{chr(code)}" for code in (*codes, 0x1F600, 0x10FFFF)}
    assert client.apply(Thing.new("a", spec=spec))["spec"] == spec


def test_deleting_a_namespace_that_was_replaced_leaves_the_new_one(cluster, client):
    earlier = Namespace.new(cluster.namespace, metadata={"uid": "an-earlier-one"})
    client.delete(earlier)
    assert "deletionTimestamp" not in client.get(Namespace, cluster.namespace)["metadata"]


def test_a_list_with_no_namespace_gives_the_watched_ones_if_the_rest_are_forbidden(cluster, client):
    other, seen = f"{cluster.namespace}-2", []
    client.create(Namespace.new(other))

    async def reconcile(request, client):
        for kind, live in ((Thing, False), (Thing, True), (ConfigMap, False)):
            seen.append([o["metadata"]["namespace"] for o in await client.list(kind, live=live)])

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing, workers=1)
        manager.allow(ConfigMap, "list")

    for namespace in (cluster.namespace, other):
        client.create(Thing.new("a", namespace))
        client.create(ConfigMap.new("a", namespace))
    cluster.run(setup, restricted=True, namespaces=[other, cluster.namespace])
    eventually(lambda: len(seen) >= 3)
    assert seen[:3] == [[cluster.namespace, other]] * 3
