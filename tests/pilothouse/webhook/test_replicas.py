"""Replicas that install their own configurations and conversions, as with `--webhook-url`."""

import asyncio
import base64
import gc
import json
import socket
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
import requests

from pilothouse import ApiError, Denied, Kind
from pilothouse.inputs.address import Address
from pilothouse.kube.api import Api
from pilothouse.testing import eventually
from pilothouse.webhook.configurations import KINDS
from pilothouse.webhook.issuing import self_signed
from pilothouse.webhook.replicas import Endpoint, SharedConfiguration
from tests.support.forwarding import forwarding
from tests.support.manifests import manager_of
from tests.support.replicas import answer_to_a_write, quick_renewals  # noqa: F401
from tests.support.things import CRD, Thing, crd

V1, V2 = (Kind(f"replicas.example.com/v{number}", "Memo") for number in (1, 2))
CRD_NAME = "memos.replicas.example.com"
SERVICE = {"service": {"name": "a", "namespace": "b", "path": "/convert", "port": 443}}


def operator(name):
    """It refuses every Thing, and both that and its conversion say which replica answered."""

    async def refuse(request, client):
        raise Denied(name)

    def setup(manager):
        manager.add_validator(Thing, refuse)
        manager.add_conversion(V2, V1, up=lambda _: {}, down=lambda _: {"by": name})

    return setup


def convert_with(client, client_config):
    webhook = {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}
    conversion = {"strategy": "Webhook", "webhook": webhook}
    patch = [{"op": "add", "path": "/spec/conversion", "value": conversion}]
    client.request("PATCH", f"/apis/{CRD.api_version}/customresourcedefinitions/{CRD_NAME}", patch)
    return conversion


@pytest.fixture
def memo(cluster, client, tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(crd(V1, versions=("v1", "v2"))))
    cluster.apply(tmp_path / "crd.json")
    client.create(V1.new("memo"))
    yield
    cluster.stop()
    client.delete(V1.new("memo"))
    client.patch(CRD.new(CRD_NAME), {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


@pytest.fixture
def replica(start):
    def replica(name, **options):
        running = start(operator(name), **options)
        assert running.thread.wait_ready(60)
        return running

    return replica


@pytest.fixture
def balancer(cluster):
    """Sends each connection to the port that its `choose` returns."""

    class Balancer:
        choose = None

    def connect():
        return socket.create_connection(("127.0.0.1", Balancer.choose()))

    with forwarding(socket.create_server(("127.0.0.1", 0)), connect) as port:
        Balancer.url = f"https://127.0.0.1:{port}"
        yield Balancer
        cluster.stop()


def converter(client):
    try:
        return client.get(V2, "memo").get("by")
    except ApiError as error:
        return error.message


def installed(client):
    return [each for kind in KINDS.values() for each in client.list(kind)]


def bundle(client):
    (entry,) = client.get(KINDS["validating"], "operator.pilothouse")["webhooks"]
    return base64.b64decode(entry["clientConfig"]["caBundle"])


def replica_count(client):
    annotations = client.get(KINDS["validating"], "operator.pilothouse")["metadata"]["annotations"]
    return sum(name.startswith("pilothouse/replica-") for name in annotations)


def port_of(running):
    sites = running.thread.call(lambda runtime: runtime.webhook_port.server._runner.addresses)
    return sites[0][1]


@pytest.mark.parametrize(("leaves", "stays"), [("old", "new"), ("new", "old")])
def test_webhooks_and_conversions_stay_until_the_last_replica_stops(
    client, memo, replica, leaves, stays
):
    deployed = convert_with(client, SERVICE)
    replicas = {name: replica(name) for name in ("old", "new")}
    assert answer_to_a_write(client) == "new"

    replicas[leaves].stop()

    assert answer_to_a_write(client) == stays
    eventually(lambda: converter(client) == stays)
    replicas[stays].stop()
    assert installed(client) == []
    assert client.get(CRD, CRD_NAME)["spec"]["conversion"] == deployed


def test_behind_one_url_the_api_server_trusts_each_replica(client, memo, replica, start, balancer):
    balancer.choose = lambda: port_of(old)
    old = start(operator("old"), webhook_url=balancer.url)
    assert old.thread.wait_ready(60)

    new = replica("new", webhook_url=balancer.url)

    assert (answer_to_a_write(client), converter(client)) == ("old", "old")
    for each in (old, new):  # as the drift detector checks it
        certificates = each.thread.call(lambda runtime: runtime.webhook_port.certificates)
        assert certificates.verify_error(bundle(client), "127.0.0.1") == ""
    balancer.choose = lambda: port_of(new)
    old.stop()
    assert answer_to_a_write(client)  # the first call may meet a connection that has just closed
    eventually(lambda: answer_to_a_write(client) == converter(client) == "new")


def test_a_killed_replica_expires(client, memo, replica, proxy, monkeypatch):
    def start_and_kill():
        running = replica("killed", admin=proxy.config)
        proxy.hang_up(".")  # so that it cannot clean up
        running.stop()
        proxy.mend()

    monkeypatch.setattr("pilothouse.webhook.replicas.EXPIRES_AFTER", 2)
    survivor = replica("survivor")
    start_and_kill()

    eventually(lambda: replica_count(client) == 1)
    eventually(lambda: answer_to_a_write(client) == converter(client) == "survivor")
    assert bundle(client).count(b"BEGIN CERTIFICATE") == 1

    start_and_kill()
    survivor.stop()  # before the other has expired
    assert installed(client) == []


def test_a_cancelled_renewal_that_then_fails_is_not_logged_as_a_crash(proxy, crashes):
    async def cancel_a_renewal():
        api = Api(proxy.config)
        shared = SharedConfiguration(api, KINDS["validating"], "a", lambda: Endpoint("", b""))
        renewal = asyncio.create_task(shared.renew())
        await asyncio.sleep(0)
        renewal.cancel()
        with pytest.raises(ApiError):
            await shared.renew()  # It waits for the cancelled one.
        await api.transport.close()

    proxy.answer(".", 500)
    asyncio.run(cancel_a_renewal())
    gc.collect()  # asyncio logs a task's unread exception when it is collected.
    assert (len(proxy.seen("PATCH")), crashes.seen) == (2, [])


def test_a_deployed_operator_gets_its_configuration_back(client, replica):
    entry = {"name": "a.b.c", "clientConfig": SERVICE, "sideEffects": "None"}
    entry["admissionReviewVersions"] = ["v1"]
    deployed = client.create(KINDS["validating"].new("operator.pilothouse", webhooks=[entry]))

    running = replica("laptop")
    assert answer_to_a_write(client) == "laptop"
    running.stop()

    (left,) = installed(client)
    client.delete(left)
    assert (left["webhooks"], left["metadata"].get("annotations")) == (deployed["webhooks"], None)


def test_a_configuration_that_was_deleted_is_installed_again(client, replica):
    replica("only")
    client.delete(KINDS["validating"].new("operator.pilothouse"))
    eventually(lambda: "webhooks" in client.get(KINDS["validating"], "operator.pilothouse"))
    eventually(lambda: answer_to_a_write(client) == "only")


def is_ready(running):
    port = eventually(lambda: running.thread.call(lambda runtime: runtime.metrics_port))
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}/readyz", timeout=30).ok


def test_a_lifespan_can_read_a_converted_kind_behind_a_service(
    cluster, client, memo, start, balancer, gate, tmp_path
):
    """The balancer plays the Service of `manifests`, which leads only to ready replicas."""
    pods, read = [], []

    @asynccontextmanager
    async def lifespan(client):
        read.append((await client.get(V2, "memo", cluster.namespace))["by"])
        if len(read) == 2:
            await asyncio.to_thread(gate.wait)
        yield

    def start_pod(name):
        def setup(manager):
            operator(name)(manager)
            manager.add_lifespan(lifespan)
            manager.allow(V2, "get")
            manager.add_check("own", lambda: True)

        manager = manager_of(setup, "operator")
        config = replace(cluster._config, user={"token": cluster._accounts.token(manager, ())})
        options = {"metrics_listen": Address("127.0.0.1", 0), "cert_dir": tmp_path}
        pods.append(start(setup, via=config, install_webhooks=False, **options))
        return pods[-1]

    def choose():
        for pod in filter(is_ready, pods):
            return port_of(pod)
        raise ConnectionRefusedError

    balancer.choose, pair = choose, self_signed(["127.0.0.1"])
    (tmp_path / "tls.crt").write_bytes(pair.certificate)
    (tmp_path / "tls.key").write_bytes(pair.key)
    ca = base64.b64encode(pair.certificate).decode()
    convert_with(client, {"url": f"{balancer.url}/convert", "caBundle": ca})
    eventually(lambda: "conversion webhook" in str(converter(client)))

    assert start_pod("first").thread.wait_ready(60)

    # While another replica converts, a new one gets no admissions before its lifespans are entered.
    second = start_pod("second")
    eventually(lambda: read == ["first", "first"])
    assert not is_ready(second)
    gate.set()
    eventually(lambda: is_ready(second))

    # The API server still has the converted objects in its cache when all replicas have stopped.
    while pods:
        pods.pop().stop()
    assert start_pod("third").thread.wait_ready(60)
    assert read[-1] == "third"


def test_a_lifespan_can_read_a_converted_kind_whose_crd_is_already_there(cluster, client, memo):
    read = []

    @asynccontextmanager
    async def lifespan(client):
        read.append(await client.get(V2, "memo", cluster.namespace))
        yield

    convert_with(client, SERVICE)
    eventually(lambda: "conversion webhook" in str(converter(client)))
    cluster.run(operator("only"), lambda manager: manager.add_lifespan(lifespan))

    assert read[0]["by"] == "only"
