import pytest

from .api import NAMESPACE, ConfigMap, Garden, Secret
from .references import FINALIZER

pytestmark = pytest.mark.usefixtures("operator")


def apply_garden(cluster, name="main", **names):
    return cluster.client.apply(Garden.new(name, spec={"components": [{"name": "etcd", **names}]}))


def protected(cluster):
    cluster.settle()
    return {
        f"{kind.kind} {obj['metadata']['name']}"
        for kind in (Garden, Secret, ConfigMap)
        for obj in cluster.client.list(kind)
        if FINALIZER in obj["metadata"].get("finalizers", [])
    }


def test_what_a_garden_names_is_protected_and_nothing_else(cluster):
    for name in ("a", "b", "c"):
        cluster.client.create(Secret.new(name, NAMESPACE))
        cluster.client.create(ConfigMap.new(name, NAMESPACE))
    cluster.client.create(Secret.new("b", cluster.namespace))
    cluster.client.create(ConfigMap.new("elsewhere", cluster.namespace))

    garden = apply_garden(cluster, secretName="a", configMapName="b")
    cluster.client.patch(garden, {"spec": {"virtualCluster": {"kubeconfigSecretName": "c"}}})
    apply_garden(cluster, "other", configMapName="elsewhere")

    gardens = {"Garden main", "Garden other"}
    assert protected(cluster) == {"Secret a", "ConfigMap b", "Secret c", *gardens}


def test_a_secret_made_after_its_garden_is_protected(cluster):
    apply_garden(cluster, secretName="a")
    assert protected(cluster) == {"Garden main"}

    cluster.client.create(Secret.new("a", NAMESPACE))
    assert protected(cluster) == {"Garden main", "Secret a"}


def test_a_deleted_secret_stays_until_it_is_no_longer_named(cluster):
    secret = cluster.client.create(Secret.new("a", NAMESPACE))
    apply_garden(cluster, secretName="a")
    cluster.settle()

    cluster.client.delete(secret)
    assert protected(cluster) == {"Garden main", "Secret a"}

    apply_garden(cluster)
    assert protected(cluster) == set()
    assert cluster.client.list(Secret, NAMESPACE) == []


def test_a_shared_secret_is_released_with_its_last_garden(cluster):
    secret = cluster.client.create(Secret.new("a", NAMESPACE))
    first, second = (apply_garden(cluster, name, secretName="a") for name in ("first", "second"))
    cluster.settle()
    # Without the finalizer, even for a moment, the Secret would then disappear.
    cluster.client.delete(secret)

    cluster.client.delete(first)
    assert protected(cluster) == {"Garden second", "Secret a"}

    cluster.client.delete(second)
    assert protected(cluster) == set()
    assert cluster.client.list(Garden) == []


def test_a_finalizer_that_no_garden_needs_is_lifted_and_others_are_kept(cluster):
    apply_garden(cluster)
    cluster.settle()

    finalizers = {"finalizers": [FINALIZER, "example.com/other"]}
    cluster.client.create(ConfigMap.new("a", NAMESPACE, metadata=finalizers))
    cluster.settle()

    kept = cluster.client.get(ConfigMap, "a", NAMESPACE)["metadata"]["finalizers"]
    assert kept == ["example.com/other"]


def test_a_garden_deleted_while_the_operator_was_down_is_released(cluster, start):
    cluster.client.create(Secret.new("a", NAMESPACE))
    garden = apply_garden(cluster, secretName="a")
    cluster.settle()
    cluster.stop()
    cluster.client.delete(garden)
    assert protected(cluster) == {"Garden main", "Secret a"}

    start()

    assert protected(cluster) == set()
