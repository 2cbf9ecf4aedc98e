import pytest

from pilothouse import NotFound
from pilothouse.testing import Cluster

from .api import Database
from .main import ConfigMap, Secret, Service, StatefulSet, setup


@pytest.fixture
def orders(cluster: Cluster) -> Database:
    cluster.run(setup, restricted=True)
    spec = {"endpoints": [{"name": "internal"}, {"name": "reports"}]}
    orders = cluster.client.create(Database.new("orders", spec=spec))
    cluster.settle()
    return orders


def is_ready(cluster: Cluster) -> bool:
    wait = cluster.kubectl("wait", "--for=condition=Ready", "database/orders", "--timeout=0")
    return wait.returncode == 0


def test_a_change_of_settings_restarts_the_server(cluster: Cluster, orders: Database) -> None:
    server, password = (cluster.client.get(kind, "orders") for kind in (StatefulSet, Secret))
    assert not is_ready(cluster)

    # There is no StatefulSet controller here, so the test does its part.
    counts = {"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}
    cluster.client.patch_status(server, {"observedGeneration": 1, **counts})
    cluster.settle()
    assert is_ready(cluster)

    cluster.client.patch(orders, {"spec": {"settings": {"work_mem": "8MB"}}})
    cluster.assert_idempotent()
    assert cluster.client.get(StatefulSet, "orders")["metadata"]["generation"] == 2
    assert cluster.client.get(Secret, "orders") == password
    assert not is_ready(cluster)


def test_a_removed_endpoint_loses_its_service(cluster: Cluster, orders: Database) -> None:
    cluster.client.patch(orders, {"spec": {"endpoints": [{"name": "internal"}]}})
    cluster.settle()

    (service,) = cluster.client.list(Service, owner=orders)
    assert service["metadata"]["name"] == "orders-internal"


def test_a_deleted_database_leaves_the_catalog(cluster: Cluster, orders: Database) -> None:
    entry = cluster.client.get(ConfigMap, f"{cluster.namespace}.orders", "kube-public")
    cluster.client.delete(orders)
    cluster.settle()

    with pytest.raises(NotFound):
        cluster.client.get(ConfigMap, entry["metadata"]["name"], "kube-public")
