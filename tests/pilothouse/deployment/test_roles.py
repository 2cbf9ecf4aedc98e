"""What the generated account may do, as the API server's authorizer sees it."""

from dataclasses import replace

import kopf
import pytest

from pilothouse import Forbidden, Kind, Watch
from pilothouse.client.blocking import connect
from pilothouse.deployment.kinds import KnownKinds
from pilothouse.kopf.registration import register
from pilothouse.kube.kind import likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.local.control_plane import ControlPlane
from pilothouse.testing import Cluster, eventually
from tests.support.manifests import manager_of, nothing, render

Policy = Kind("example.com/v1", "Policy")
Region = Kind("example.com/v1", "Region", namespaced=False)
Octopus = Kind("example.com/v1", "Octopus", plural="octopodes")
ConfigMap, Node, Pod, Secret = (Kind("v1", k) for k in ("ConfigMap", "Node", "Pod", "Secret"))

BUILT_IN = "kube-aggregator.kubernetes.io/automanaged=onstart"  # as opposed to made for a CRD


def setup(manager):
    watches = [Watch(kind, lambda obj, cache: []) for kind in (Node, Octopus)]
    watches.append(Watch(Secret, lambda obj, cache: [], namespace="kube-node-lease"))
    manager.add_controller("policy", nothing, kind=Policy, owns=[ConfigMap], watches=watches)
    manager.add_controller("policy", nothing, kind=Secret)  # refused for its name
    manager.add_controller("region", nothing, kind=Region)
    manager.add_validator(Pod, nothing)
    manager.allow(Kind("apps/v1", "Deployment"), "get", "patch:scale")
    manager.allow(Secret, "delete", namespace="kube-node-lease")


@pytest.fixture
def install(cluster):
    """Applies the roles, and returns `may("VERB RESOURCE[.GROUP][/SUBRESOURCE]", namespace)`."""

    def may(request, namespace="", name=""):
        verb, target = request.split()
        qualified, _, subresource = target.partition("/")
        resource, _, group = qualified.partition(".")
        attributes = {"verb": verb, "group": group, "resource": resource}
        attributes |= {"subresource": subresource, "namespace": namespace, "name": name}
        user = f"system:serviceaccount:{cluster.namespace}:shop"
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return cluster.client.request("POST", path, review)["status"]["allowed"]

    def install(**options):
        for obj in render(manager_of(setup), namespace=cluster.namespace, **options):
            if obj["apiVersion"].startswith("rbac."):
                cluster.client.apply(obj)
        # The authorizer learns of roles through watches.
        eventually(lambda: may("list nodes") and may("create events", "default"))
        eventually(lambda: may("create leases.coordination.k8s.io", cluster.namespace))
        return may

    return install


def test_the_role_has_what_was_registered_or_asked_for(install):
    may = install()

    wanted = [
        "watch policies.example.com",
        "patch policies.example.com",
        "patch policies.example.com/status",
        "update policies.example.com/finalizers",
        "create configmaps",
        "delete configmaps",
        "watch nodes",
        "list octopodes.example.com",
        "create events",
        "watch events",
        "get deployments.apps",
        "patch deployments.apps/scale",
    ]
    assert [request for request in wanted if not may(request, "anywhere")] == []


def test_the_role_has_nothing_else(install):
    may = install()

    unwanted = [
        "create policies.example.com",
        "delete policies.example.com",
        "patch nodes",
        "get secrets",
        "get pods",
        "delete events",
        "list pods",
        "list deployments.apps",
        "patch deployments.apps",
        "create rolebindings.rbac.authorization.k8s.io",
        "patch validatingwebhookconfigurations.admissionregistration.k8s.io",
    ]
    assert [request for request in unwanted if may(request, "anywhere")] == []


@pytest.mark.parametrize("watch_namespaces", [[], ["kube-public"]])
def test_a_watch_or_an_allow_for_one_namespace_is_granted_there_alone(install, watch_namespaces):
    may = install(watch_namespaces=watch_namespaces)

    eventually(lambda: may("watch secrets", "kube-node-lease"))
    assert may("delete secrets", "kube-node-lease")
    assert not may("watch secrets", "kube-public")
    assert not may("delete secrets", "kube-public")


def test_only_its_own_lease_can_be_taken(cluster, install):
    may = install()
    update = "update leases.coordination.k8s.io"

    assert may(update, cluster.namespace, "shop")
    assert not may(update, cluster.namespace, "other")
    assert not may(update, "kube-system", "shop")


def test_watch_namespaces_narrow_the_namespaced_kinds_alone(cluster, install):
    may = install(watch_namespaces=["kube-public"])

    eventually(lambda: may("list configmaps", "kube-public"))
    for elsewhere in ("", "default", cluster.namespace):
        assert not may("list configmaps", elsewhere)
        assert not may("watch policies.example.com", elsewhere)
    assert may("watch nodes")
    assert may("patch regions.example.com/status")
    assert may("create events", "default")  # those about a Region
    assert not may("create events", "kube-system")


def test_every_built_in_kind_is_granted_by_its_real_plural_and_scope(cluster):
    groups = cluster.client.request("GET", "/apis")["groups"]
    versions = [group["preferredVersion"]["groupVersion"] for group in groups]
    services = cluster.client.list(Kind("apiregistration.k8s.io/v1", "APIService"), labels=BUILT_IN)
    built_in = {f"{each['spec'].get('group')}/{each['spec']['version']}" for each in services}
    paths = {"v1": "/api/v1"} | {each: f"/apis/{each}" for each in versions if each in built_in}
    served = {
        Kind(version, resource["kind"]): resource
        for version, path in paths.items()
        for resource in cluster.client.request("GET", path)["resources"]
        if "/" not in resource["name"]
    }

    manager = manager_of(lambda manager: [manager.allow(kind, "get") for kind in served])
    granted = {
        (rule["apiGroups"][0], rule["resources"][0], role["kind"] == "Role")
        for role in render(manager, watch_namespaces=["a"])
        for rule in role.get("rules", ())
    }

    assert Kind("apps/v1", "Deployment") in served
    assert granted == {(k.group, each["name"], each["namespaced"]) for k, each in served.items()}

    # `--observe` takes each of them by any of its names.
    for kind, resource in served.items():
        expected = kind.group, resource["name"], resource["namespaced"]
        for name in (kind.kind, resource["name"], *resource.get("shortNames", ())):
            found = KnownKinds().observed(KindPattern(name, kind.group), needs_scope=True)
            assert (found.group, likely_plural(found), found.namespaced) == expected


class EnforcingOwners(ControlPlane):
    """An API server that checks who may name an owner, as OpenShift's does."""

    def _supervised(self, name, *options, **more):
        if name == "kube-apiserver":
            options += ("--enable-admission-plugins=OwnerReferencesPermissionEnforcement",)
        return super()._supervised(name, *options, **more)


@pytest.mark.integration
def test_a_kopf_operator_may_adopt_where_owner_references_are_checked(tmp_path):
    registry = kopf.OperatorRegistry()
    kopf.on.create("configmaps", registry=registry)(nothing)
    kopf.index("services", registry=registry)(nothing)
    manager = manager_of(lambda manager: register(manager, registry))
    manager.allow(Secret, "create")

    with EnforcingOwners(tmp_path) as plane, Cluster(plane) as cluster:
        token = cluster._accounts.token(manager, ())
        owner = cluster.client.create(ConfigMap.new("owner"))
        with connect(replace(cluster._config, user={"token": token})) as operator:
            kopf.adopt(child := Secret.new("child"), owner=owner)
            assert operator.create(child)["metadata"]["ownerReferences"][0]["blockOwnerDeletion"]

            kopf.adopt(child := Secret.new("other"), owner={**owner, "kind": "Service"})
            with pytest.raises(Forbidden, match="cannot set blockOwnerDeletion"):
                operator.create(child)
