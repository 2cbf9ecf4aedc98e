"""A controller that yields to a peer is waiting, and names that peer."""

import json
from datetime import UTC, datetime

import kopf
import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.kopf import THINGS, called, explained, runs_of
from tests.support.things import CRD, Thing, crd

Peering = Kind("kopf.dev/v1", "KopfPeering")


@pytest.fixture
def peering(cluster, client, tmp_path):
    (path := tmp_path / "crd.json").write_text(json.dumps(crd(Peering, status=False)))
    cluster.apply(path)
    yield client.create(Peering.new("default"))
    cluster.stop()
    client.delete(client.get(CRD, name := "kopfpeerings.kopf.dev"))
    eventually(lambda: name not in [each["metadata"]["name"] for each in client.list(CRD)])


def test_a_peer_is_named_until_it_leaves(cluster, client, run, peering, monkeypatch):
    def announce(priority):
        peer = {"priority": priority, "lifetime": 600, "lastseen": datetime.now(UTC).isoformat()}
        client.patch(peering, {"status": {"laptop": peer}})

    monkeypatch.setattr("pilothouse.controller.late_writes.RECORD_EVERY", 0.05)
    kopf.on.create(THINGS, id="made", labels={"bad": kopf.ABSENT})(lambda **_: None)
    kopf.on.create(THINGS, id="fails", labels={"bad": "yes"})(lambda **_: 1 / 0)
    running = run().wait_running()
    failing = client.create(Thing.new("failing", labels={"bad": "yes"}))
    eventually(lambda: running.controller()["failing_count"] == 1)
    announce(100)
    status = running.wait_detail("yields to laptop (priority 100, in KopfPeering")
    assert status["state"] == "waiting"
    client.create(Thing.new("a"))
    assert "laptop" in explained(running, cluster, "a", "waiting")["message"]
    client.delete(failing)
    eventually(lambda: running.controller()["failing_count"] == 0)
    announce(0)
    running.wait_detail("all peers that have the same priority")
    assert not called(cluster, "made")

    client.patch(peering, {"status": {"laptop": None}})
    runs_of(cluster, "made")
    running.wait_running()
