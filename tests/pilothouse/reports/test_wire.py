"""What a manager sends is what a worker accepts."""

import json

import pytest

from pilothouse import ApiError, Kind
from pilothouse.reports.records import AdmissionRecord, ReconcileRecord
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wire import decode, encode
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.things import Thing


def through(value, shape):
    return json.loads(encode(decode(encode(value).decode(), shape)))


def test_a_wrong_field_is_named():
    with pytest.raises(ValueError, match=r"'exploded' - at `\$\[1\].outcome`"):
        through([make.reconcile(), make.reconcile(outcome="exploded")], list[ReconcileRecord])


def test_a_field_from_a_later_release_is_ignored():
    record = make.admission()
    assert through(record | {"later": 1}, AdmissionRecord) == record


def test_what_a_careless_operator_makes_a_manager_say_arrives_whole(cluster, client, start):
    async def reconcile(request, client):
        with pytest.raises(ApiError):
            await client.create(Kind("v1", "ConfigMap").new(7, request.namespace))

    async def runnable(client): ...

    def setup(manager):
        manager.feature_gate("Fast", default=None)
        manager.add_runnable("idle", runnable, leader_only=None)
        manager.add_controller("thing", reconcile, kind=Thing, timeout=5)

    running = start(setup)
    client.create(Thing.new("a"))
    record = eventually(lambda: cluster.reconciles)[0]
    assert [write["name"] for write in record["writes"]] == ["7"]
    for value, shape in ((record, ReconcileRecord), (running.thread.snapshot(), Snapshot)):
        assert through(value, shape) == json.loads(encode(value))
