"""Through a random series of events, the verdict, counts and lists agree with the cluster."""

import random
from collections import Counter

import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.command import Server
from tests.support.consistency import assert_one_story, samples
from tests.support.pages import Html

pytestmark = pytest.mark.drill

ConfigMap = Kind("v1", "ConfigMap")
OPERATOR = """
from pilothouse import Kind, TerminalError

ConfigMap = Kind("v1", "ConfigMap")

async def reconcile(request, client):
    fault = (await client.get(ConfigMap, request.name, request.namespace))["data"]["fault"]
    if fault == "quota":
        raise TerminalError("The quota is used up")
    if fault == "licence":
        raise TerminalError("The licence has expired")

def setup(manager):
    for team in ("red", "blue"):
        manager.add_controller(team, reconcile, kind=ConfigMap, labels={"team": team})
"""
FAULTS = ("quota", "licence")


def faults_in(cluster):
    objects = cluster.client.list(ConfigMap, cluster.namespace)
    return {
        each["metadata"]["name"]: each["data"]["fault"]
        for each in objects
        if "fault" in each["data"]
    }


def change_something(cluster, rng):
    """Make an object fail, fix one, or delete one."""
    number = rng.randrange(6)
    name, fault = f"item-{number}", rng.choice([*FAULTS, *FAULTS, "", "", None])
    if fault is not None:
        item = ConfigMap.new(name, data={"fault": fault})
        item["metadata"]["labels"] = {"team": ("red", "blue")[number % 2]}
        cluster.client.apply(item)
    elif name in faults_in(cluster):
        cluster.client.delete(ConfigMap.new(name))


def assert_agrees_with(cluster, server, browser):
    def get(path):
        return browser.get(server.url + path, timeout=30)

    faults = faults_in(cluster)
    findings = assert_one_story(get)
    reported = [(each["code"], sorted(o["name"] for o in each["objects"])) for each in findings]
    by_cause = (sorted(name for name in faults if faults[name] == fault) for fault in FAULTS)
    assert sorted(reported) == sorted(("failing", names) for names in by_cause if names)
    assert all(each["count"] == len(each["objects"]) and not each["stale"] for each in findings)

    healths = {name: "degraded" if fault else "healthy" for name, fault in faults.items()}
    assert {r["name"]: r["health"] for r in server.results("objects/", gone="false")} == healths
    counts = Counter(healths.values())
    gauge = Counter()
    for sample in samples(get, "pilothouse_objects"):
        gauge[sample.labels["health"]] += sample.value
    assert +gauge == counts
    shown = Html(get("/"), "object-counts").text.split()[1:]
    assert dict(zip(shown[1::2], map(int, shown[::2]), strict=True)) == counts
    failing = sum(each["failing_count"] for each in server.results("controllers/"))
    assert failing == counts["degraded"]
    return findings or True


def test_failures_fixes_deletions_acknowledgements_and_a_restart(tmp_path, cluster, control_plane):
    rng = random.Random(7)
    (tmp_path / "teams.py").write_text(OPERATOR)
    arguments = "run", "teams.py", "--namespace", cluster.namespace
    acknowledged = {}  # The objects that each finding had ever had when it was acknowledged.
    ever = {}

    for _ in range(2):
        for _ in range(4):  # The second time, these changes are made while no manager runs.
            change_something(cluster, rng)
        with Server(tmp_path, *arguments, kubeconfig=control_plane.kubeconfig).serving() as server:
            browser = server.browser()
            for _ in range(12):
                settled = eventually(
                    lambda s=server, b=browser: assert_agrees_with(cluster, s, b), timeout=90
                )
                findings = [] if settled is True else settled
                for finding in findings:
                    names = {each["name"] for each in finding["objects"]}
                    ever.setdefault(finding["id"], set()).update(names)
                    if finding["acknowledged"]:
                        assert names <= acknowledged[finding["id"]]
                if findings and rng.random() < 0.3:
                    chosen = rng.choice(findings)["id"]
                    route = f"findings/{chosen}/acknowledge/"
                    assert server.request("POST", route, json={"reason": "known"}).ok
                    acknowledged[chosen] = set(ever[chosen])
                else:
                    change_something(cluster, rng)
    assert acknowledged
