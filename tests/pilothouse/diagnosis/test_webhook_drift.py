import base64
from datetime import timedelta

import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from pilothouse.webhook.configurations import KINDS
from pilothouse.webhook.issuing import self_signed
from tests.support.findings import findings, raised, resolved
from tests.support.things import Account, Thing, do_nothing

Validating = KINDS["validating"]
PATH = "/validate-test-example-com-v1-thing"


def validator(manager):
    manager.add_validator(Thing, do_nothing)


def surveyed(running):
    def look():
        running.clock.advance(1)
        seen = running.thread.snapshot()["cluster_webhooks"]
        return seen["state"] != "unknown" and seen

    return eventually(look)


@pytest.fixture
def drifted(client, start):
    """Edits the installed entry, and at the end checks that putting it back resolves all."""
    running = start(validator)
    assert [entry["ours"] for entry in surveyed(running)["entries"]] == [True]
    assert findings(running) == []
    installed = client.get(Validating, "operator.pilothouse")
    (entry,) = installed["webhooks"]

    def edit(change):
        client.patch(installed, {"webhooks": [{**entry, **change(entry)}]})
        running.clock.advance(10)
        return running

    yield edit
    edit(lambda entry: {})
    resolved(running, "webhook-drift")


@pytest.mark.parametrize(
    ("policy", "effect"), [("Fail", "are refused"), ("Ignore", "go in unchecked")]
)
def test_a_changed_path_is_reported_from_both_sides(drifted, policy, effect):
    def misspell(entry):
        config = {**entry["clientConfig"], "url": entry["clientConfig"]["url"] + "s"}
        return {"clientConfig": config, "failurePolicy": policy}

    running = drifted(misspell)
    found = raised(running, "webhook-drift", f"calls {PATH}s, which is not served")
    assert f"paths served are: {PATH}." in found["message"]
    assert f"policy is {policy}, so these requests {effect}" in found["message"]
    assert raised(running, "webhook-drift", "no validating configuration calls")["webhook"] == PATH


@pytest.mark.parametrize(
    ("rule", "missed"),
    [
        (
            {"apiGroups": ["tests.example.com"]},
            "CREATE Thing (test.example.com/v1) and UPDATE Thing",
        ),
        ({"operations": ["CREATE"]}, "handles UPDATE Thing (test.example.com/v1), but"),
    ],
)
def test_rules_that_miss_the_handler_are_reported(drifted, rule, missed):
    running = drifted(lambda entry: {"rules": [{**entry["rules"][0], **rule}]})
    assert "stored without being validated" in raised(running, "webhook-drift", missed)["message"]


@pytest.mark.parametrize(
    "bundle",
    [self_signed(["127.0.0.1"]).certificate, b"not PEM", b""],
    ids=["another", "junk", "none"],
)
def test_a_wrong_ca_bundle_is_reported(drifted, bundle):
    encoded = base64.b64encode(bundle).decode()
    running = drifted(
        lambda entry: {"clientConfig": {**entry["clientConfig"], "caBundle": encoded}}
    )
    assert "are refused meanwhile" in raised(running, "webhook-drift", "cannot verify")["message"]


def test_a_webhook_that_nothing_calls_is_reported(start):
    running = start(validator, install_webhooks=False)
    raised(running, "webhook-drift", f"{PATH} is served, but no validating configuration")


def test_a_certificate_near_expiry_is_reported_until_it_is_renewed(start, tmp_path, monkeypatch):
    def issue(days):
        pems = self_signed(["127.0.0.1"], lifetime=timedelta(days=days))
        (tmp_path / "tls.key").write_bytes(pems.key)
        (tmp_path / "tls.crt").write_bytes(pems.certificate)

    monkeypatch.setattr("pilothouse.webhook.certificates.POLL_EVERY", 0.02)
    issue(3)
    running = start(validator, cert_dir=tmp_path)
    raised(running, "webhook-drift", "expires in ")

    issue(3)  # as short, but something evidently renews it
    eventually(lambda: all("expires" not in each["message"] for each in findings(running)))


def entry(name, service, **more):
    rule = {"apiGroups": ["absent.example.com"], "apiVersions": ["*"], "resources": ["*"]}
    return {
        "name": f"{name}.example.com",
        "clientConfig": {"service": service},
        "rules": [{**rule, "operations": more.pop("operations", ["*"])}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        **more,
    }


def test_other_peoples_webhooks_are_listed_and_flagged_with_no_operator_at_all(
    cluster, client, start
):
    def service(name, path="/"):
        return {"name": name, "namespace": cluster.namespace, "path": path}

    def only_if(expression):
        return [{"name": "condition", "expression": expression}]

    for name in ("idle", "up"):
        client.create(Kind("v1", "Service").new(name, spec={"ports": [{"port": 443}]}))
    client.create(
        Kind("discovery.k8s.io/v1", "EndpointSlice").new(
            "up",
            labels={"kubernetes.io/service-name": "up"},
            addressType="FQDN",  # never called: no rule here matches a kind that exists
            endpoints=[{"addresses": ["pod.invalid"], "conditions": {"ready": True}}],
        )
    )
    webhooks = [
        entry("gone", service("gone")),
        entry("gone-but-open", service("gone", "/open"), failurePolicy="Ignore"),
        entry("far", service("gone")) | {"clientConfig": {"url": "https://127.0.0.1:1/"}},
        entry("idle", service("idle")),
        entry("twice-1", service("up", "/twice")),
        entry("twice-2", service("up", "/twice"), operations=["CREATE"]),
        entry("creates", service("up", "/split"), operations=["CREATE"]),
        entry("updates", service("up", "/split"), operations=["UPDATE"]),
        entry("blue", service("up"), objectSelector={"matchLabels": {"rev": "blue"}}),
        entry("green", service("up"), objectSelector={"matchLabels": {"rev": "green"}}),
        entry("dry", service("up", "/cel"), matchConditions=only_if("request.dryRun")),
        entry("wet", service("up", "/cel"), matchConditions=only_if("!request.dryRun")),
    ]
    client.create(Validating.new("theirs", webhooks=webhooks))
    running = start(lambda manager: None)

    entries = surveyed(running)["entries"]
    assert len(entries) == len(webhooks)
    assert {
        e["name"].split(".")[0]: [f["code"] for f in e["flags"]] for e in entries if e["flags"]
    } == {
        "gone": ["missing-service"],
        "gone-but-open": ["missing-service"],
        "far": ["unchecked"],
        "idle": ["no-endpoints"],
        "twice-1": ["called-twice"],
        "twice-2": ["called-twice"],
    }
    assert not any(each["ours"] for each in entries)
    assert findings(running) == []


def test_without_permission_to_list_it_says_so_and_guesses_nothing(cluster, start):
    running = start(validator, via=Account(cluster).config)
    seen = surveyed(running)
    assert seen["state"] == "forbidden"
    assert 'cannot list resource "mutatingwebhookconfigurations"' in seen["detail"]
    assert findings(running) == []
