"""The API server takes every object. All are dry runs: no Service would answer a real webhook."""

import pytest
import yaml

from pilothouse import ApiError, Forbidden, Kind
from pilothouse.cli.loader import default_name, load_manager
from pilothouse.kube.kind import likely_plural
from tests.support.command import EXAMPLES
from tests.support.manifests import (
    install_stand_in_crds,
    manager_of,
    nothing,
    of_kind,
    render,
    restrict,
)

OPERATORS = sorted([*EXAMPLES.glob("*/main.py"), *EXAMPLES.glob("*/watches.yaml")])

Pod = Kind("v1", "Pod")

every_example = pytest.mark.parametrize("operator", OPERATORS, ids=lambda path: path.parent.name)


def load(operator):
    return load_manager([str(operator)], name=default_name([str(operator)]))


@pytest.fixture
def submit(cluster):
    install_stand_in_crds(cluster)
    restrict(cluster, cluster.namespace)

    def submit(obj):
        kind, namespace = Kind.of(obj), obj["metadata"].get("namespace")
        path = f"/{'apis' if kind.group else 'api'}/{kind.api_version}"
        if namespace:
            path += f"/namespaces/{namespace}"
        if namespace not in (None, cluster.namespace):
            cluster.client.apply(Kind("v1", "Namespace").new(namespace))
        path += f"/{likely_plural(kind)}?dryRun=All&fieldValidation=Strict"
        return cluster.client.request("POST", path, obj)

    return submit


def pods(objects):
    return [
        Pod.new(name, each["metadata"]["namespace"], spec=each["spec"]["template"]["spec"])
        for name, each in of_kind(objects, "Deployment").items()
    ]


@every_example
def test_an_example_passes_strict_validation_and_restricted_pod_security(cluster, submit, operator):
    manager = load(operator)
    everywhere = render(manager, namespace=cluster.namespace)
    narrowed = render(manager, namespace=cluster.namespace, watch_namespaces=[cluster.namespace])

    assert len(pods(everywhere)) == 3
    for obj in [*everywhere, *(o for o in narrowed if o not in everywhere), *pods(everywhere)]:
        assert submit(obj)["metadata"]["uid"]


@pytest.mark.parametrize(
    ("layout", "count"), [("fleet", 3), ("manager", 1), ("single", 1), ("bare", 1)]
)
def test_each_layout_is_valid_with_the_longest_names_and_all_extras(cluster, submit, layout, count):
    objects = render(
        manager_of(lambda manager: manager.add_validator(Pod, nothing), "a" * 50),
        namespace=cluster.namespace,
        layout=layout,
        service_monitor=True,
        prometheus_rule=True,
        ingress_host=None if layout in ("manager", "bare") else ".".join(["b" * 63] * 4)[:253],
    )

    assert len(pods(objects)) == count
    for obj in [*objects, *pods(objects)]:
        assert submit(obj)["metadata"]["uid"]


def test_the_longest_name_and_every_webhook_option_are_valid(cluster, submit):
    def setup(manager):
        manager.add_defaulter(Pod, nothing, path="/", operations=["*"], failure_policy="Ignore")
        manager.add_validator(Pod, nothing, path="/a/b", timeout=30, object_selector="a in (b,c)")
        manager.add_validator(Pod, nothing, path="/a/b", namespace_selector="!legacy")
        manager.allow(Pod, "create:exec")

    objects = render(
        manager_of(setup, "a" * 50), namespace=cluster.namespace, watch_namespaces=["default"]
    )

    for obj in objects:
        assert submit(obj)["metadata"]["uid"]


def test_these_checks_refuse_a_misspelt_field_and_a_privileged_pod(cluster, submit):
    objects = render(
        load(EXAMPLES / "widget/main.py"), namespace=cluster.namespace, service_monitor=True
    )
    for kind in ("Deployment", "Certificate", "ServiceMonitor"):
        obj = next(iter(of_kind(objects, kind).values()))
        with pytest.raises(ApiError, match=r'unknown field "spec\.misspelt"'):
            submit({**obj, "spec": {**obj["spec"], "misspelt": 1}})

    pod = pods(objects)[0]
    del pod["spec"]["securityContext"]
    with pytest.raises(Forbidden, match="violates PodSecurity"):
        submit(pod)


@every_example
def test_roles_name_each_custom_kind_as_its_crd_does(operator):
    file, rendered = operator.with_name("crd.yaml"), render(load(operator))
    generated = [obj for obj in rendered if obj["kind"] == "CustomResourceDefinition"]
    crds = yaml.safe_load_all(file.read_text()) if file.exists() else generated
    defined = {(crd["spec"]["group"], crd["spec"]["names"]["plural"]) for crd in crds}
    groups = {group for group, _ in defined}

    named = {
        (rule["apiGroups"][0], rule["resources"][0].partition("/")[0])
        for obj in rendered
        for holder in obj.get("webhooks", [obj])
        for rule in holder.get("rules", [])
    }

    assert {each for each in named if each[0] in groups} == defined
