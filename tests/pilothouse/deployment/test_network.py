"""Who may connect to each pod. No network plugin runs here, so the tests read the policies."""

import kopf
import pytest

from pilothouse import Kind
from pilothouse.kopf.registration import register
from pilothouse.kube.selectors import Selector
from tests.support.manifests import container, manager_of, nothing, of_kind, render, render_text

# The labels of each caller's namespace and Pod. No selector matches a caller outside the cluster.
CALLERS = {
    "outside": None,
    "any pod": ({}, {"app.kubernetes.io/name": "shop"}),
    "prometheus": ({}, {"app.kubernetes.io/name": "prometheus"}),
    "scraper": ({"metrics": "enabled"}, {}),
    "proxy": ({"pilothouse-dashboard": "enabled"}, {}),
}
ANYONE = set(CALLERS)


def admits(rule, caller, port):
    def selects(peer):
        selectors = peer["namespaceSelector"], peer.get("podSelector", {})
        return all(
            Selector.parse(s).matches(labels) for s, labels in zip(selectors, caller, strict=True)
        )

    is_peer = "from" not in rule or (caller and any(map(selects, rule["from"])))
    return is_peer and port in [each["port"] for each in rule["ports"]]


def callers_by_port(objects):
    found = {}
    for deployment in of_kind(objects, "Deployment").values():
        labels = deployment["spec"]["template"]["metadata"]["labels"]
        (policy,) = (
            each["spec"]
            for each in of_kind(objects, "NetworkPolicy").values()
            if Selector.parse(each["spec"]["podSelector"]).matches(labels)
        )
        assert policy["policyTypes"] == ["Ingress"]
        ports = {p["name"]: p["containerPort"] for p in container(deployment).get("ports", ())}
        for name, port in {**ports, "any other": 1234}.items():
            found.setdefault(name, set()).update(
                who
                for who, caller in CALLERS.items()
                if any(admits(rule, caller, port) for rule in policy["ingress"])
            )
    return found


@pytest.mark.parametrize("layout", ["fleet", "manager", "single", "bare"])
@pytest.mark.parametrize("monitors", [False, True])
def test_each_port_admits_only_those_who_need_it(layout, monitors):
    manager = manager_of(lambda manager: manager.add_validator(Kind("v1", "Pod"), nothing))
    options = {"layout": layout, "service_monitor": monitors, "webhook_port": 10250}
    scrapers = {"scraper", "prometheus"} if monitors else {"scraper"}
    managers = {"metrics": scrapers, "webhook": ANYONE, "any other": set()}

    found = callers_by_port(render(manager, **options))

    if layout in ("manager", "bare"):
        assert found == managers
    else:
        assert found == managers | {"web": scrapers | {"proxy"}}
        published = render(manager, ingress_host="ops.example.com", **options)
        assert callers_by_port(published) == managers | {"web": ANYONE}


def test_a_manager_with_kopf_s_webhooks_has_no_policy_and_the_comment_says_why():
    registry = kopf.OperatorRegistry()
    kopf.on.validate("pods", registry=registry)(nothing)
    manager = manager_of(lambda manager: register(manager, registry))

    assert set(of_kind(render(manager), "NetworkPolicy")) == {"shop-web", "shop-worker"}
    text = render_text(manager, operators=["a.py"], image="a", namespace="a")
    assert "The manager has no NetworkPolicy" in text
