"""`manifests` for a kopf operator, and for patterns of namespaces."""

import os
import signal
import socket
from contextlib import contextmanager
from urllib.request import urlopen

import kopf
import pytest
import yaml

from pilothouse import Kind
from pilothouse.deployment.kopf_options import KopfOptions
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.registration import register
from pilothouse.kube.config import kubeconfig_of
from pilothouse.testing import Cluster, eventually
from tests.support.command import Command, run_to_end
from tests.support.manifests import container, manager_of, nothing, of_kind, render, render_text
from tests.support.things import CRD, ConfigMap, crd

Namespace = Kind("v1", "Namespace")
Peering = Kind("kopf.dev/v1", "KopfPeering")
ClusterPeering = Kind("kopf.dev/v1", "ClusterKopfPeering", namespaced=False)
# The commands get the same Pilothouse and kopf as the tests.
ENV = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}

OPERATOR = """
import kopf

@kopf.on.create("configmaps", labels={"for": "%s"})
def created(patch, **_):
    patch.metadata.labels["handled"] = "yes"

@kopf.on.probe()
def mood(**_):
    return "fine"
"""


def kopf_manager():
    registry = kopf.OperatorRegistry()
    kopf.on.create("configmaps", registry=registry)(nothing)
    return manager_of(lambda manager: register(manager, registry))


def manager_deployment(objects):
    return of_kind(objects, "Deployment")["shop-manager"]


def granted(objects, role):
    rules = (rule for each in of_kind(objects, role).values() for rule in each["rules"])
    return {rule["resources"][0]: rule["verbs"] for rule in rules if "resourceNames" not in rule}


def test_kopf_is_standalone_by_default_and_may_not_read_peerings_or_namespaces():
    objects = render(kopf_manager())
    deployment = manager_deployment(objects)
    assert {"--standalone", "--leader-elect"} <= set(container(deployment)["args"])
    assert granted(objects, "ClusterRole").keys().isdisjoint({"clusterkopfpeerings", "namespaces"})


def test_peering_takes_the_place_of_the_lease():
    options = {"kopf": KopfOptions(priority=0), "watch_namespaces": ["a"]}
    objects = render(kopf_manager(), **options)
    deployment = manager_deployment(objects)
    arguments = set(container(deployment)["args"])
    assert "--priority=0" in arguments
    assert arguments.isdisjoint({"--standalone", "--leader-elect"})
    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]["type"]) == (
        1,
        "Recreate",
    )
    assert granted(objects, "Role")["kopfpeerings"] == ["list", "patch", "watch"]
    assert "leases" not in granted(objects, "Role")
    assert "KopfPeering named default in each" in render_text(kopf_manager(), **options)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("http://localhost:8081/healthz", "its host must be"),
        ("http://:8081/healthz", "its host must be"),
        ("http://0.0.0.0:8080/healthz", "not 8000 or 8080 or 9443"),
        ("http://0.0.0.0/healthz", "1024 or above"),
    ],
)
def test_a_liveness_url_that_the_kubelet_could_not_call_is_refused(url, problem):
    with pytest.raises(StartupError, match=problem):
        render(kopf_manager(), kopf=KopfOptions(liveness=url))


def test_kopf_s_options_are_refused_for_another_operator():
    with pytest.raises(StartupError, match="need a kopf operator"):
        render(manager_of(lambda manager: None), kopf=KopfOptions(peering="shop"))


def test_a_pattern_limits_neither_roles_nor_webhooks_and_the_comment_says_so():
    def setup(manager):
        manager.add_controller("maps", nothing, kind=ConfigMap)
        manager.add_validator(ConfigMap, nothing)

    text = render_text(manager_of(setup), watch_namespaces=["shop-*", "billing"])
    objects = list(yaml.safe_load_all(text))
    assert "--namespace=shop-*" in container(manager_deployment(objects))["args"]
    assert {"configmaps", "namespaces"} <= granted(objects, "ClusterRole").keys()
    assert "configmaps" not in granted(objects, "Role")
    assert "shop-*" not in str(of_kind(objects, "ValidatingWebhookConfiguration"))
    assert ("RBAC has no patterns" in text, "called for all namespaces" in text) == (True, True)


@pytest.mark.integration
def test_a_script_s_own_pattern_and_peering_are_granted(tmp_path):
    call = "kopf.run(namespaces=['shop-*'], liveness_endpoint='http://0.0.0.0:8080/')"
    (tmp_path / "shop.py").write_text(OPERATOR % "shop" + call)
    options = "--image=shop:1", "--as-script", "--peering=shop", "-L", "http://0.0.0.0:9000/"
    output = run_to_end(tmp_path, "manifests", "shop.py", *options, env=ENV).stdout
    objects = list(yaml.safe_load_all(output))
    assert {"namespaces", "kopfpeerings"} <= granted(objects, "ClusterRole").keys()
    arguments = container(manager_deployment(objects))["args"]
    assert [each for each in arguments if "liveness" in each] == ["--liveness=http://0.0.0.0:9000/"]


@pytest.mark.integration
def test_all_namespaces_can_be_spelled_as_for_kopf(tmp_path):
    (tmp_path / "shop.py").write_text(OPERATOR % "shop")
    output = run_to_end(tmp_path, "manifests", "shop.py", "--image=shop:1", "-A", env=ENV).stdout
    assert "configmaps" in granted(list(yaml.safe_load_all(output)), "ClusterRole")


@pytest.fixture(scope="module")
def peering_crds(control_plane, tmp_path_factory):
    """They are removed afterwards, or kopf would look for peers in every later test."""
    crds = [crd(kind, status=False) for kind in (Peering, ClusterPeering)]
    (path := tmp_path_factory.mktemp("peering") / "crds.yaml").write_text(yaml.safe_dump_all(crds))
    with Cluster(control_plane) as cluster:
        cluster.apply(path)
    yield
    with Cluster(control_plane) as cluster:
        for each in crds:
            cluster.client.delete(each)
        eventually(lambda: all(c["spec"]["group"] != "kopf.dev" for c in cluster.client.list(CRD)))


@contextmanager
def deployed(cluster, home, *options):
    """Run the generated Deployment's command with its account. Yield its liveness probe's URL."""
    (home / "shop.py").write_text(OPERATOR % cluster.namespace)
    with socket.create_server(("127.0.0.1", 0)) as free:
        liveness = f"--liveness=http://0.0.0.0:{free.getsockname()[1]}/alive"
    common = "--image=shop:1", "--layout=bare", f"--namespace={cluster.namespace}", liveness
    generated = run_to_end(home, "manifests", "-m", "shop", *common, *options, env=ENV)
    assert generated.status == 0, generated.output
    objects = list(yaml.safe_load_all(generated.stdout))
    for each in objects:
        cluster.client.apply(each)

    path = f"/api/v1/namespaces/{cluster.namespace}/serviceaccounts/shop/token"
    user = {"token": cluster.client.request("POST", path, {"spec": {}})["status"]["token"]}
    config = kubeconfig_of("pod", cluster._config.cluster, user, namespace=cluster.namespace)
    (home / "config").write_text(yaml.safe_dump(config))
    spec = container(manager_deployment(objects))
    words = [w.replace("0.0.0.0", "127.0.0.1") for w in spec["args"] if "-listen=" not in w]
    with Command(home, "run", *words, "--kubeconfig=config", env=ENV) as command:
        yield "http://127.0.0.1:{port}{path}".format(**spec["livenessProbe"]["httpGet"])
        assert "orbidden" not in command.output
        command.stop(signal.SIGKILL)  # A clean stop of kopf takes several seconds.


def handle_one(cluster, namespace):
    cluster.client.create(ConfigMap.new("one", namespace, labels={"for": cluster.namespace}))
    eventually(
        lambda: "handled" in cluster.client.get(ConfigMap, "one", namespace)["metadata"]["labels"],
        timeout=60,
    )


def test_the_default_deployment_follows_a_pattern_beside_kopf_s_peering_crds(
    cluster, peering_crds, tmp_path
):
    with deployed(cluster, tmp_path, f"--watch-namespace={cluster.namespace}*") as liveness:
        handle_one(cluster, cluster.namespace)
        cluster.client.create(Namespace.new(new := f"{cluster.namespace}-new"))
        handle_one(cluster, new)
        with urlopen(liveness, timeout=10) as answer:
            assert b'"mood": "fine"' in answer.read()


@pytest.mark.parametrize("kind", [Peering, ClusterPeering], ids=lambda kind: kind.kind)
def test_a_deployment_with_peering_may_announce_itself(cluster, peering_crds, tmp_path, kind):
    options = [f"--watch-namespace={cluster.namespace}"] if kind is Peering else []
    cluster.client.create(kind.new("shop"))
    with deployed(cluster, tmp_path, "--peering=shop", "--priority=7", *options):
        handle_one(cluster, cluster.namespace)
        peers = eventually(lambda: cluster.client.get(kind, "shop").get("status"))
        assert [each["priority"] for each in peers.values()] == [7]
