"""The test's own cluster serves as the virtual cluster, behind a relay that counts connections."""

import select
import socket
import socketserver
import threading
from contextlib import ExitStack, suppress
from unittest.mock import AsyncMock
from urllib.parse import urlsplit

import pytest
import yaml

from pilothouse import Client
from pilothouse.testing import eventually

from . import clients
from .api import NAMESPACE, ConfigMap, Deployment, Garden, Secret

pytestmark = pytest.mark.usefixtures("operator")


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), None)
        self.target = target
        self.accepted, self.ended = [], []

    def finish_request(self, near, address):
        self.accepted.append(address)
        with socket.create_connection(self.target) as far, suppress(OSError):
            while data := (source := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if source is near else near).sendall(data)
        self.ended.append(address)


@pytest.fixture
def new_relay(cluster):
    server = urlsplit(kubeconfig(cluster)["clusters"][0]["cluster"]["server"])
    with ExitStack() as stack:

        def start():
            relay = stack.enter_context(Relay((server.hostname, server.port)))
            threading.Thread(target=relay.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(relay.shutdown)
            return relay

        yield start


def kubeconfig(cluster, through=None):
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    if through:
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{through.getsockname()[1]}"
    return config


def store(cluster, config):
    data = {"kubeconfig": yaml.safe_dump(config)}
    secret = cluster.client.apply(Secret.new("virtual", NAMESPACE, stringData=data))
    cluster.settle()
    return secret


def create_garden(cluster):
    spec = {"components": [{"name": "etcd"}], "virtualCluster": {"kubeconfigSecretName": "virtual"}}
    garden = cluster.client.create(Garden.new(cluster.namespace, spec=spec))
    cluster.settle()
    return garden


def condition(cluster, name="VirtualClusterAvailable"):
    conditions = cluster.client.get(Garden, cluster.namespace)["status"]["conditions"]
    return next((each["status"], each["reason"]) for each in conditions if each["type"] == name)


def failures(cluster):
    return [run["error"] for run in cluster.reconciles if run["error"]]


def test_components_are_healthy_once_their_replicas_are_available(cluster):
    garden = create_garden(cluster)
    assert condition(cluster, "ComponentsHealthy") == ("False", "ReplicasUnavailable")

    (deployment,) = cluster.client.list(Deployment, NAMESPACE, owner=garden)
    counts = dict.fromkeys(["replicas", "readyReplicas", "availableReplicas"], 1)
    cluster.client.patch_status(deployment, counts)
    cluster.settle()

    assert condition(cluster, "ComponentsHealthy") == ("True", "ReplicasAvailable")


def test_one_client_is_made_on_first_use_and_shared(cluster, new_relay):
    relay = new_relay()
    store(cluster, kubeconfig(cluster, relay.socket))
    assert relay.accepted == []

    create_garden(cluster)

    assert condition(cluster) == ("True", "Answering")
    published = cluster.client.get(ConfigMap, f"{cluster.namespace}-images", "kube-public")
    assert list(published["data"]) == ["etcd"]
    assert len(relay.accepted) == 1


@pytest.fixture
def closings(monkeypatch):
    """Return a function that lists how often each client was closed.

    The relay cannot show that, because a client that is merely dropped loses its connection too.
    """
    spies, make = [], Client.from_kubeconfig

    def make_with_spy(config):
        client = make(config)
        client.close = AsyncMock(wraps=client.close)
        spies.append(client.close)
        return client

    monkeypatch.setattr(Client, "from_kubeconfig", make_with_spy)
    return lambda: [spy.await_count for spy in spies]


def test_a_client_is_replaced_with_its_secret_and_closed_at_shutdown(cluster, new_relay, closings):
    first, second = new_relay(), new_relay()
    store(cluster, kubeconfig(cluster, first.socket))
    create_garden(cluster)
    assert (len(first.accepted), closings()) == (1, [0])

    store(cluster, kubeconfig(cluster, second.socket))
    assert (len(second.accepted), closings()) == (1, [1, 0])
    eventually(lambda: first.ended)

    cluster.stop()
    assert closings() == [1, 1]


def test_a_cluster_that_does_not_answer_is_a_condition_and_no_failure(cluster, monkeypatch):
    create_garden(cluster)
    assert condition(cluster) == ("False", "NoKubeconfig")

    with socket.socket() as refusing, socket.create_server(("127.0.0.1", 0)) as silent:
        refusing.bind(("127.0.0.1", 0))
        store(cluster, kubeconfig(cluster, refusing))
        assert condition(cluster) == ("False", "RequestFailed")

        with monkeypatch.context() as patch:
            patch.setattr(clients, "TIMEOUT", 0.1)
            store(cluster, kubeconfig(cluster, silent))
        assert condition(cluster) == ("False", "NoAnswer")

    store(cluster, kubeconfig(cluster))
    assert condition(cluster) == ("True", "Answering")
    assert failures(cluster) == []


def test_a_kubeconfig_that_cannot_be_used_is_a_condition_too(cluster):
    create_garden(cluster)
    with_plugin = kubeconfig(cluster)
    with_plugin["users"][0]["user"] = {"exec": {"command": "true"}}

    for config in ["not a kubeconfig", with_plugin]:
        store(cluster, config)
        assert condition(cluster) == ("False", "BadKubeconfig")
    assert failures(cluster) == []


def test_care_writes_only_on_change(cluster):
    secret = store(cluster, kubeconfig(cluster))
    create_garden(cluster)
    cluster.reconciles.clear()

    cluster.client.patch(secret, {"metadata": {"labels": {"touched": "yes"}}})
    cluster.settle()

    assert [run["writes"] for run in cluster.reconciles if run["controller"] == "garden-care"] == [
        []
    ]
