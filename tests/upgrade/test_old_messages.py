"""Messages that earlier releases left in Redis are read as today's types."""

import json
from pathlib import Path

import pytest

from pilothouse.reports.records import AdmissionRecord, ChangeRecord, ReconcileRecord
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wire import (
    QUEUE_VERSIONS,
    STORE_RECORDS,
    STORE_SNAPSHOT,
    decode,
    encode,
)
from tests.support import factories as make
from tests.support.command import unpacked
from tests.upgrade.test_stored_data import RELEASES, is_within

pytestmark = pytest.mark.unit

SHAPES = {
    STORE_RECORDS["reconcile"]: list[ReconcileRecord],
    STORE_RECORDS["admission"]: list[AdmissionRecord],
    STORE_RECORDS["change"]: list[ChangeRecord],
    STORE_SNAPSHOT: Snapshot,
}


def upgraded(record, version=1):
    return decode(encode([record]).decode(), list[ReconcileRecord], version)[0]


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


@pytest.mark.parametrize("release", RELEASES)
def test_every_recorded_message_keeps_all_its_fields(release):
    facts = Path(__file__).parent / "releases" / release / "sqlite/facts.json"
    messages = json.loads(facts.read_text())["messages"]
    assert messages
    for message in map(json.loads, messages):
        version = QUEUE_VERSIONS[message["properties"]["delivery_info"]["routing_key"]]
        payload = json.loads(unpacked(message["body"]))[0][-1]
        today = decode(payload, SHAPES[message["headers"]["task"]], version)
        assert is_within(json.loads(payload), json.loads(encode(today)))


def test_what_format_2_says_is_never_replaced_by_a_default():
    record = make.reconcile(outcome="gone", panicked=True, writes=[make.write(changed=None)])
    assert upgraded(record, version=2) == record
    snapshot = make.snapshot(revision="abc", controllers=[make.controller(catching_up=True)])
    assert decode(encode(snapshot).decode(), Snapshot, 2) == snapshot


@pytest.mark.parametrize(
    ("fields", "changed"),
    [
        ({}, True),
        ({"paths": []}, False),
        ({"paths": [], "verb": "delete"}, True),
        ({"status": 409}, False),
    ],
)
def test_a_write_of_format_1_changed_the_cluster_if_it_succeeded_with_paths(fields, changed):
    write = without(make.write(**fields), "changed", "warnings")
    assert upgraded(make.reconcile(writes=[write]))["writes"][0]["changed"] is changed


@pytest.mark.parametrize(
    ("fields", "absent"),
    [
        ({}, False),
        ({"outcome": "gone"}, True),
        ({"triggers": [make.trigger(type="deleted")]}, True),
        ({"triggers": [make.trigger(type="deleted", kind="ConfigMap")]}, False),
    ],
)
def test_an_object_of_format_1_was_absent_if_it_was_gone_or_deleted(fields, absent):
    assert upgraded(without(make.reconcile(**fields), "absent"))["absent"] is absent


@pytest.mark.parametrize("payload", ["[7]", '[{"type": "reconcile"}]', "{}", "null", "[{"])
def test_a_damaged_old_message_is_a_value_error(payload):
    with pytest.raises(ValueError, match=r"format 1|truncated"):
        decode(payload, list[ReconcileRecord], 1)


def test_todays_format_gets_no_defaults():
    with pytest.raises(ValueError, match="absent"):
        decode(encode([without(make.reconcile(), "absent")]).decode(), list[ReconcileRecord])
