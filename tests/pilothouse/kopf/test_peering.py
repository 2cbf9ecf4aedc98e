"""A controller that yields to a peer is waiting, and names that peer."""

import json
from datetime import UTC, datetime

import kopf
import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.health import becomes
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

    def finish_as_the_peer(name):
        body, patch = kopf.Body(client.get(Thing, name)), kopf.Patch()
        storage = kopf.AnnotationsDiffBaseStorage()
        storage.store(body=body, patch=patch, essence=storage.build(body=body))
        kopf.AnnotationsProgressStorage().purge(key="fails", body=body, patch=patch)
        client.patch(Thing.new(name), dict(patch))

    monkeypatch.setattr("pilothouse.controller.late_writes.RECORD_EVERY", 0.05)
    kopf.on.create(THINGS, id="made", labels={"bad": kopf.ABSENT})(lambda **_: None)
    kopf.on.create(THINGS, id="fails", labels={"bad": "yes"})(lambda **_: 1 / 0)
    running = run().wait_running()
    failing = client.create(Thing.new("failing", labels={"bad": "yes"}))
    client.create(Thing.new("repaired", labels={"bad": "yes"}))
    eventually(lambda: running.controller()["failing_count"] == 2)
    announce(100)
    status = running.wait_detail("yields to laptop (priority 100, in KopfPeering")
    assert status["state"] == "waiting"
    client.create(Thing.new("a"))
    assert "laptop" in explained(running, cluster, "a", "waiting")["message"]
    becomes(running, "degraded", "run-failed", name="repaired")
    finish_as_the_peer("repaired")
    eventually(lambda: running.controller()["failing_count"] == 1)
    becomes(running, "healthy", name="repaired")
    becomes(running, "degraded", "run-failed", name="failing")
    client.delete(failing)
    eventually(lambda: running.controller()["failing_count"] == 0)
    announce(0)
    running.wait_detail("all peers that have the same priority")
    assert not called(cluster, "made")

    client.patch(peering, {"status": {"laptop": None}})
    runs_of(cluster, "made")
    running.wait_running()
