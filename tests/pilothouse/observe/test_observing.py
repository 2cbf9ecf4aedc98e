"""Findings about objects whose operator runs elsewhere."""

import itertools
import json

from pilothouse import Kind
from pilothouse.client.blocking import connect
from pilothouse.testing import eventually
from tests.support.findings import only, repeatedly, resolved
from tests.support.things import GROUP, Statusless, Thing


def test_kinds_are_found_as_kubectl_finds_them(observe):
    spellings = "apps/v1/Deployment", "deploy", "Deployments.apps", "v1/Secret", f"th.v2.{GROUP}"
    found = observe(*spellings, "nonesuch", "tokenreviews").thread.snapshot()["observed"]
    assert [(each["api_version"], each["kind"]) for each in found[:3]] == [
        ("apps/v1", "Deployment"),
        ("v1", "Secret"),
        (f"{GROUP}/v2", "Thing"),
    ]
    assert "serves no kind called nonesuch" in found[3]["detail"]
    assert "cannot be watched" in found[4]["detail"]


def test_each_change_is_recorded_once_without_its_values(cluster, client, observe):
    secrets = Kind("v1", "Secret")
    client.create(secrets.new("old"))
    observe("secrets", "v1/Secret")
    secret = client.create(secrets.new("new", stringData={"key": "s3cret"}))
    client.patch(secret, {"stringData": {"other": "s3cret"}})
    client.delete(secret)
    eventually(lambda: len(cluster.changes) >= 3)
    assert [
        (each["event"], each["name"], each["paths"], each["writer"]) for each in cluster.changes
    ] == [
        ("created", "new", [], "test"),
        ("updated", "new", ["data.other"], "test"),
        ("deleted", "new", [], None),
    ]
    assert secret["data"]["key"] not in json.dumps(cluster.changes)


def test_a_change_has_the_conditions_whose_status_or_reason_it_changed(cluster, client, observe):
    def report(**conditions):
        fields = "status", "reason", "message"
        listed = [
            {"type": name, **dict(zip(fields, text.split(), strict=True))}
            for name, text in conditions.items()
        ]
        client.patch(thing, {"status": {"conditions": listed}})

    observe("statuslesses")
    many = [{"type": f"T{number}", "status": "True"} for number in range(12)]
    thing = client.create(Statusless.new("a", status={"conditions": many}))
    report(Ready="False Starting a", Synced="True Done a")
    report(Ready="False Pulling a", Synced="True Done b")
    report(Ready="False Pulling a", Synced="False Done b")
    client.patch(thing, {"status": {"conditions": "odd"}})
    report(Ready="True Up a")
    client.delete(thing)
    eventually(lambda: len(cluster.changes) >= 7)
    assert [[each["type"] for each in change["conditions"]] for change in cluster.changes] == [
        [each["type"] for each in many[:10]],
        ["Ready", "Synced"],
        ["Ready"],
        ["Synced"],
        [],
        ["Ready"],
        [],
    ]


def test_a_status_that_flips_for_ever_is_a_hot_loop(client, observe):
    looping = client.create(Thing.new("looping", spec={"size": 1}))
    running, sides = observe("things"), itertools.cycle("ab")
    with repeatedly(lambda: client.patch_status(looping, {"side": next(sides)})):
        finding = only(running, "hot-loop", "status.side of Thing", step=0.25)
    assert (finding["writers"], finding["controllers"], finding["count"]) == (["test"], [], 1)
    resolved(running, "hot-loop")


def test_a_name_that_keeps_coming_back_is_a_recreate_loop(cluster, observe):
    running = observe("things")
    with (
        connect(cluster._config, "maker") as maker,
        repeatedly(lambda: maker.delete(maker.create(Thing.new("a", spec={"size": 1})))),
    ):
        assert only(running, "recreate-loop", "made again by maker")["objects"] == [
            (cluster.namespace, "a")
        ]


def test_a_stuck_deletion_names_no_call_of_ours(client, observe):
    running = observe("things")
    client.delete(client.create(Thing.new("a", metadata={"finalizers": ["example.com/x"]})))
    assert (
        "remove_finalizer" not in only(running, "stuck-deletion", "example.com/x", step=30)["fix"]
    )
