"""The command, given kopf handlers."""

import json
import sys
from pathlib import Path

import pytest
import yaml

from pilothouse import Kind
from pilothouse.cli.loader import load_manager
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed
from pilothouse.testing import eventually
from tests.support.command import EXAMPLES, Command, run_to_end
from tests.support.things import ConfigMap

Greeting = Kind("example.com/v1", "Greeting")

CLASHING = """
import kubernetes.config
kubernetes.config.load_kube_config()
import kopf

@kopf.on.create("things.example.com")
def handle(**_): ...

@kopf.on.create("example.com", "v1", "things")
def handle(**_): ...

@kopf.on.update("things")
def handle(**_): ...

@kopf.on.create("pods", labels={"side": "left"})
def apart(**_): ...

@kopf.on.create("pods", labels={"side": "right"})
def apart(**_): ...

@kopf.timer("kex", interval=1)
def tick(**_): ...

def setup(name): raise AssertionError("a helper")

@kopf.on.validate("things.example.com")
def check(**_): ...
"""

SCENARIO = """
import kopf, kubernetes

GREETINGS = "greetings.example.com"

def note(text):
    with open("calls", "a") as file:
        print(text, file=file)

@kopf.on.create(GREETINGS)
def create(name, namespace, **_):
    kopf.adopt(child := {"metadata": {"name": name}})
    kubernetes.client.CoreV1Api().create_namespaced_config_map(namespace, child)
    note(f"create {name}")
    return {"made": True}

@kopf.on.update(GREETINGS, field="spec.text")
def reword(name, new, **_):
    note(f"reword {name} {new}")
    return new

@kopf.on.resume(GREETINGS)
def resume(name, **_):
    note(f"resume {name}")

@kopf.timer(GREETINGS, interval=600)
def tick(**_):
    return "ticked"

@kopf.on.delete(GREETINGS)
def delete(name, **_):
    note(f"delete {name}")
"""


def test_conflicts_needs_no_cluster_and_finds_a_handler_that_never_runs(tmp_path):
    (tmp_path / "shop.py").write_text(CLASHING)
    command = run_to_end(tmp_path, "conflicts", "shop.py", "--json")
    found = json.loads(command.stdout)
    assert command.status == 1
    assert [each["name"] for each in found["controllers"]] == ["things", "pods", "kex"]
    assert [each["path"] for each in found["webhooks"]] == ["/check"]
    (conflict,) = found["conflicts"]
    assert (conflict["code"], conflict["severity"]) == ("duplicate-handler", "error")
    assert [(each["line"], each["serving"]) for each in conflict["claimants"]] == [
        (6, True),
        (9, False),
    ]


def test_manifests_grants_what_it_can_tell_and_names_the_rest(tmp_path):
    (tmp_path / "shop.py").write_text(CLASHING)
    output = run_to_end(tmp_path, "manifests", "shop.py", "--image", "shop:1").stdout
    (role,) = (each for each in yaml.safe_load_all(output) if each["kind"] == "ClusterRole")
    granted = {(rule["apiGroups"][0], rule["resources"][0]) for rule in role["rules"]}
    assert {("example.com", "things"), ("example.com", "things/status"), ("", "pods")} <= granted
    assert "patch on 'kex'" in output
    assert "a client of their own" in output


def test_without_kopf_one_sentence_says_what_to_install(tmp_path, monkeypatch):
    def absent(name):
        raise installed.PackageNotFoundError

    (tmp_path / "absent.py").write_text("import kopf")
    monkeypatch.setitem(sys.modules, "kopf", None)
    monkeypatch.setattr(installed, "version", absent)
    with pytest.raises(
        StartupError,
        match=r"is a kopf operator, which needs kopf 1.37 or newer: .*\[kopf\]'.$",
    ):
        load_manager([str(tmp_path / "absent.py")], name="shop")


def test_an_older_version_of_kopf_is_refused_in_one_sentence(tmp_path):
    (tmp_path / "shop.py").write_text(CLASHING)
    (other := tmp_path / "site/kopf-1.36.2.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: kopf\nVersion: 1.36.2\n")
    command = run_to_end(tmp_path, "conflicts", "shop.py", env={"PYTHONPATH": other.parent})
    (line,) = command.stderr.splitlines()
    assert "needs kopf 1.37 or newer in place of 1.36.2" in line


@pytest.mark.drill
def test_a_switch_from_kopf_run_and_back_leaves_no_trace(cluster, tmp_path):
    cluster.apply(EXAMPLES / "greeting/crd.yaml")
    client = cluster.client
    (tmp_path / "shop.py").write_text(SCENARIO)
    (calls := tmp_path / "calls").touch()
    where = "shop.py", "--namespace", cluster.namespace

    def under_kopf():
        kopf, env = Path(sys.executable).with_name("kopf"), {"KUBECONFIG": cluster.kubeconfig}
        return Command(tmp_path, "run", *where, "--standalone", executable=kopf, env=env)

    def under_pilothouse():
        return Command(
            tmp_path, "run", *where, "--no-dashboard", "--kubeconfig", cluster.kubeconfig
        )

    def status(name):
        return client.get(Greeting, name).get("status", {})

    def scenario(name):
        thing = client.create(Greeting.new(name, spec={"text": "one"}))
        eventually(lambda: status(name).keys() == {"create", "tick"})
        client.patch(thing, {"spec": {"text": "two"}})
        eventually(lambda: status(name).get("reword/spec.text") == "two")

    def state(name):
        thing, child = client.get(Greeting, name), client.get(ConfigMap, name)
        metadata = thing["metadata"]
        writers = sorted({entry["manager"] for entry in metadata["managedFields"]})
        owner = {**child["metadata"]["ownerReferences"][0], "name": "", "uid": ""}
        return metadata["finalizers"], metadata["annotations"], thing["status"], writers, owner

    with under_kopf():
        scenario("theirs")
    version = client.get(Greeting, "theirs")["metadata"]["resourceVersion"]
    with under_pilothouse() as ours:
        eventually(lambda: "resume theirs" in calls.read_text())
        scenario("ours")
        assert ours.stop() == 0
    assert state("ours") == state("theirs")
    assert client.get(Greeting, "theirs")["metadata"]["resourceVersion"] == version

    client.delete(client.get(Greeting, "theirs"))
    with under_kopf():
        eventually(lambda: {"resume ours", "delete theirs"} <= set(calls.read_text().splitlines()))
    lines = [each for each in calls.read_text().splitlines() if not each.startswith("resume")]
    assert lines == [
        "create theirs",
        "reword theirs two",
        "create ours",
        "reword ours two",
        "delete theirs",
    ]
