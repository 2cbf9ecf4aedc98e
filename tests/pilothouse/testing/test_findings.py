"""`findings` and `explain` are current as soon as the cluster has settled."""

import pytest

from controllers_app.api.explain import ExplanationListSerializer, ExplanationSerializer
from controllers_app.api.findings import FindingSerializer
from controllers_app.api.judgements import WroteSerializer
from controllers_app.api.reasons import ReasonSerializer
from pilothouse import Kind, TerminalError
from tests.support.health import warn
from tests.support.things import ConfigMap, Thing, do_nothing, get_thing


def codes(found):
    return [each["code"] for each in found]


async def publish(request, client):
    thing = await get_thing(request, client)
    data = {"text": thing.get("spec", {}).get("text", "")}
    await client.apply(ConfigMap.new(request.name, request.namespace, data=data), owner=thing)


def test_a_terminal_error_is_a_finding_at_once_with_the_api_s_fields(cluster, client, operate):
    async def reconcile(request, client):
        if "spec" not in await get_thing(request, client):
            raise TerminalError("It has no spec")

    (thing,) = operate(reconcile)
    cluster.settle(allow_failures=True)

    (found,) = cluster.findings
    assert found.keys() <= FindingSerializer().fields.keys()
    assert (found["code"], found["controller"], found["name"]) == ("failing", "things", "a")
    assert found["objects"] == [{"namespace": cluster.namespace, "name": "a"}]

    explained = cluster.explain(thing)
    (result,) = explained["results"]
    assert explained.keys() <= ExplanationListSerializer().fields.keys()
    assert result.keys() <= ExplanationSerializer().fields.keys()
    assert explained["reasons"][0].keys() <= ReasonSerializer().fields.keys()
    assert (explained["health"], codes(explained["reasons"])) == ("degraded", ["run-failed"])
    assert (result["state"], result["last_run"]["outcome"]) == ("given-up", "terminal")

    client.patch(thing, {"spec": {"size": 1}})
    cluster.settle()
    assert cluster.findings == []


def test_explain_tells_of_an_edit_a_child_and_a_missing_object(cluster, client, operate):
    (thing,) = operate(publish, owns=[ConfigMap])
    cluster.settle()
    client.patch(thing, {"spec": {"text": "Hello"}})
    cluster.settle()

    (result,) = cluster.explain(Thing.new("a"))["results"]
    assert (result["controller"], result["state"], result["health"]) == (
        "things",
        "idle",
        "healthy",
    )
    assert (result["last_edit"]["paths"], result["unchecked"]) == (["spec.text"], [])
    (wrote,) = result["last_edit"]["wrote"]
    assert wrote.keys() <= WroteSerializer().fields.keys()
    assert (wrote["kind"], wrote["paths"]) == ("ConfigMap", ["data.text"])

    (child,) = cluster.explain(ConfigMap.new("a"))["results"]
    assert (child["state"], child["owner"]["name"]) == ("owned", "a")
    assert child["last_run"] == result["last_run"]

    missing = cluster.explain(Thing.new("other"))
    assert (missing["health"], missing["results"][0]["state"]) == (None, "not-found")
    with pytest.raises(AssertionError, match="No running manager watches or has used the kind Job"):
        cluster.explain(Kind("batch/v1", "Job").new("a"))


def test_advance_brings_on_the_finding_for_a_missing_unwatched_child(cluster, client, operate):
    (thing,) = operate(publish)
    cluster.settle()
    client.delete(ConfigMap.new("a"))

    cluster.advance(15)

    assert codes(cluster.findings) == ["degraded"]
    assert codes(cluster.explain(thing)["reasons"]) == ["child-missing"]


def test_a_warning_event_counts_as_soon_as_it_is_posted(cluster, client, operate):
    (thing,) = operate(do_nothing)
    cluster.settle()

    warn(client, thing)

    assert codes(cluster.explain(thing)["reasons"]) == ["warning-event"]


def test_advance_ages_only_what_came_before_it(cluster, client, operate):
    (thing,) = operate(do_nothing)
    client.add_finalizer(thing, "example.com/other")
    cluster.advance(3600)
    client.delete(thing)
    cluster.settle()
    assert cluster.findings == []

    cluster.advance(300)
    assert codes(cluster.findings) == ["stuck-deletion"]


def test_a_condition_that_was_set_after_a_jump_grows_older_too(cluster, client, operate):
    (thing,) = operate(do_nothing)
    cluster.advance(3600)
    client.set_condition(thing, "Stalled", True, "NoQuota")
    cluster.settle()
    assert (cluster.explain(thing)["health"], cluster.findings) == ("degraded", [])

    cluster.advance(60)
    assert codes(cluster.findings) == ["degraded"]


def test_a_polled_finding_is_current_and_no_jump_expires_the_certificate(cluster, client):
    cluster.run(lambda manager: manager.add_validator(Thing, do_nothing))
    cluster.advance(10 * 365 * 86400)
    assert cluster.findings == []

    kind = Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration")
    installed = client.get(kind, "operator.pilothouse")
    installed["webhooks"][0]["failurePolicy"] = "Ignore"
    client.update(installed)

    assert codes(cluster.findings) == ["webhook-drift"]


def test_with_no_manager_nothing_passes(cluster):
    for check in (lambda: cluster.findings, lambda: cluster.explain(Thing.new("a"))):
        with pytest.raises(AssertionError, match="No manager is running"):
            check()
