"""Webhooks, called by the real API server."""

import json

import pytest

from pilothouse import ApiError, Denied, FieldError, Invalid, Kind, NotFound
from pilothouse.testing import admit, eventually
from pilothouse.webhook.configurations import KINDS
from tests.support.things import ConfigMap, NoErrors, Thing, Zone, do_nothing


def refusing(error):
    async def validate(request, client):
        raise error

    return validate


def refusal_of(write):
    with pytest.raises(ApiError) as caught:
        write()
    return caught.value


def test_a_defaulter_keeps_unknown_fields_escapes_keys_and_is_quiet_the_second_time(
    cluster, client
):
    def default(request, client):
        request.object["metadata"].setdefault("labels", {})["example.com/tier"] = "gold"
        request.object["spec"].setdefault("a~/b", [1])
        request.object["spec"].pop("legacy", None)

    cluster.run(lambda manager: manager.add_defaulter(Thing, default))
    spec = {"unknown": {"nested": [None, 2**60, "é"]}, "legacy": 1}
    stored = client.create(Thing.new("a", labels={"kept": "yes"}, spec=spec))
    client.update(stored)

    assert stored["spec"] == {"unknown": spec["unknown"], "a~/b": [1]}
    assert [each["paths"] for each in cluster.admissions] == [
        ["metadata.labels[example.com/tier]", "spec[a~/b]", "spec.legacy"],
        [],
    ]


def test_a_handler_sees_the_whole_request_and_on_delete_the_old_object(cluster, client):
    seen = []

    async def note(request, client):
        old = request.old_object and request.old_object["spec"]
        seen.append((request.operation, request.object["spec"], old, request.dry_run))
        assert (request.name, request.namespace, request.user) == ("a", cluster.namespace, "admin")
        request.object["spec"] = "a validator's edits are dropped"

    cluster.run(lambda m: m.add_validator(Thing, note, operations=["CREATE", "UPDATE", "DELETE"]))
    path = f"/apis/{Thing.api_version}/namespaces/{cluster.namespace}/things?dryRun=All"
    client.request("POST", path, Thing.new("a", spec=0))
    client.delete(client.patch(client.create(Thing.new("a", spec=1)), {"spec": 2}))

    # The API server may first try the deletion on an older copy, from its cache.
    assert [*seen[:3], seen[-1]] == [
        ("CREATE", 0, None, True),
        ("CREATE", 1, None, False),
        ("UPDATE", 2, 1, False),
        ("DELETE", 2, 2, False),
    ]


def test_a_defaulter_on_delete_patches_nothing(cluster, client):
    async def default(request, client):
        request.object["metadata"]["finalizers"] = ["example.com/again"]

    thing = client.create(Thing.new("a"))
    cluster.run(lambda manager: manager.add_defaulter(Thing, default, operations=["DELETE"]))
    client.delete(thing)
    assert client.list(Thing, cluster.namespace) == []


def test_kubectl_prints_field_errors_and_warnings_as_it_does_for_go(cluster):
    errors = [
        FieldError.invalid("spec.size", 11, "at most 10"),
        FieldError.required("spec.name"),
        FieldError.not_supported("spec.mode", 'f"ast', ["a", "b"]),
    ]

    async def validate(request, client):
        request.warn("size is\ndeprecated")
        raise Invalid(errors[: request.object["spec"]])

    def printed(count):
        return cluster.kubectl(
            "create", "-f", "-", stdin=json.dumps(Thing.new("a", spec=count))
        ).stderr

    cluster.run(lambda manager: manager.add_validator(Thing, validate))
    assert printed(1) == (
        "Warning: size is deprecated\n"
        'The Thing "a" is invalid: spec.size: Invalid value: 11: at most 10\n'
    )
    assert printed(3).splitlines()[1:] == [
        'The Thing "a" is invalid: ',
        "* spec.size: Invalid value: 11: at most 10",
        "* spec.name: Required value",
        '* spec.mode: Unsupported value: "f\\"ast": supported values: "a", "b"',
    ]
    assert cluster.admissions[0]["message"] == (
        'Thing.test.example.com "a" is invalid: spec.size: Invalid value: ***: at most 10'
    )


@pytest.mark.parametrize(
    ("handler", "code", "text"),
    [
        (refusing(Denied("not today")), 403, "denied the request: not today"),
        (refusing(NotFound("no such pool")), 404, "no such pool"),
        (refusing(KeyError("spec")), 500, "validate failed: KeyError: 'spec'"),
        (refusing(NoErrors()), 500, "NoErrors"),
        (refusing(SystemExit()), 500, "SystemExit"),
        (lambda request, client: False, 500, "A webhook returns nothing"),
        (lambda request, client: client.create(Zone.new("a")), 500, "cannot write"),
    ],
)
def test_each_way_of_refusing_has_its_code_even_when_failures_are_ignored(
    cluster, client, handler, code, text
):
    cluster.run(lambda manager: manager.add_validator(Thing, handler, failure_policy="Ignore"))
    error = refusal_of(lambda: client.create(Thing.new("a")))
    assert (error.code, cluster.admissions[0]["code"]) == (code, code)
    assert text in error.message


def test_a_webhook_reads_live_and_answers_before_any_cache_has_synced(
    cluster, client, start, proxy
):
    async def default(request, client):
        request.object["spec"] = (await client.get(ConfigMap, "defaults", request.namespace))[
            "data"
        ]

    def setup(manager):
        manager.add_controller("map", do_nothing, kind=ConfigMap)
        manager.add_defaulter(Thing, default)

    proxy.never_answer(r"configmaps\?")
    running = start(setup, via=proxy.config)
    running.thread.wait_ready(30)
    client.create(ConfigMap.new("defaults", data={"size": "3"}))

    assert client.create(Thing.new("a"))["spec"] == {"size": "3"}
    assert running.controller()["state"] == "waiting"


def appending(word):
    async def default(request, client):
        request.object.setdefault("spec", []).append(word)

    return default


def test_handlers_on_one_path_are_chained_each_for_its_own_kind_operations_and_selector(
    cluster, client
):
    def setup(manager):
        manager.add_defaulter(Thing, appending("first"), path="/all")
        manager.add_defaulter(Zone, appending("zone"), path="/all")
        manager.add_defaulter(Thing, appending("update"), path="/all", operations=["UPDATE"])
        manager.add_defaulter(Thing, appending("labelled"), path="/all", object_selector="extra")
        manager.add_defaulter(Thing, appending("last"), path="/all")

    cluster.run(setup)
    assert client.create(Zone.new("a"))["spec"] == ["zone"]
    assert client.create(Thing.new("a"))["spec"] == ["first", "last"]
    assert client.create(Thing.new("b", labels={"extra": ""}))["spec"] == [
        "first",
        "labelled",
        "last",
    ]
    assert client.patch(Thing.new("a"), {"spec": []})["spec"] == ["first", "update", "last"]


def test_a_defaulter_and_a_validator_that_claim_one_path_both_run(cluster, client):
    async def validate(request, client):
        raise Denied(f"saw {request.object['spec']}")

    def setup(manager):
        manager.add_defaulter(Thing, appending("defaulted"), path="/hook")
        manager.add_validator(Thing, validate, path="/hook")

    cluster.run(setup)
    assert "saw ['defaulted']" in refusal_of(lambda: client.create(Thing.new("a"))).message


def test_a_built_in_kinds_webhook_spares_kube_system_and_is_removed_at_the_end(cluster, client):
    Account = Kind("v1", "ServiceAccount")
    cluster.run(lambda manager: manager.add_validator(Account, refusing(Denied("no"))))

    assert refusal_of(lambda: client.create(Account.new("a"))).code == 403
    assert cluster.admissions[0]["path"] == "/validate--v1-serviceaccount"
    client.create(Account.new("a", "kube-system"))
    cluster.stop()
    client.create(Account.new("a"))
    assert [each for kind in KINDS.values() for each in client.list(kind)] == []


def test_a_manager_stopped_while_it_installs_leaves_no_configuration(client, start, proxy):
    running = start(lambda manager: manager.add_validator(Thing, do_nothing), admin=proxy.config)
    eventually(lambda: proxy.seen("PATCH .*webhookconfigurations"))
    running.stop()
    assert [each for kind in KINDS.values() for each in client.list(kind)] == []


def test_admit_needs_no_cluster_and_says_when_a_handler_does():
    old, new = Thing.new("a", spec=["old"]), Thing.new("a", spec=[])
    result = admit(appending("x"), new, old=old)
    assert (result.object["spec"], new["spec"]) == (["x"], [])
    assert result.patch == [{"op": "add", "path": "/spec/0", "value": "x"}]
    assert (
        "use the `cluster` fixture" in admit(lambda r, client: client.get(Thing, "a"), new).message
    )
