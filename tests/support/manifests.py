"""Rendering an operator's manifests as objects, and readying a cluster to take them."""

import yaml

from pilothouse import Forbidden, Kind, Manager
from pilothouse.deployment.installation import Installation
from pilothouse.deployment.layouts import Layout
from pilothouse.deployment.render import render_manifests
from pilothouse.testing import eventually
from tests.support.command import REPOSITORY


def manager_of(setup, name="shop"):
    manager = Manager(name)
    setup(manager)
    return manager


def render_text(manager, layout="fleet", **options):
    defaults = {"operators": ["shop.py"], "image": "example.com/shop:1", "namespace": "shop-system"}
    return render_manifests(Installation(manager, layout=Layout(layout), **defaults | options))


def render(manager, **options):
    return list(yaml.safe_load_all(render_text(manager, **options)))


def of_kind(objects, kind):
    """Those of a kind, by name."""
    return {obj["metadata"]["name"]: obj for obj in objects if obj["kind"] == kind}


def container(deployment):
    (only,) = deployment["spec"]["template"]["spec"]["containers"]
    return only


def install_stand_in_crds(cluster):
    folder = REPOSITORY / "tests/pilothouse/deployment"
    cluster.apply(folder / "cert-manager.yaml", folder / "prometheus-operator.yaml")


def restrict(cluster, namespace):
    """Returns once the namespace refuses a pod that is below the `restricted` level."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.client.apply(Kind("v1", "Namespace").new(namespace, labels=labels))
    spec = {"containers": [{"name": "a", "image": "a"}]}
    pod = Kind("v1", "Pod").new("unrestricted", namespace, spec=spec)

    def is_enforced():
        try:
            cluster.client.request("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)
        except Forbidden as refusal:
            return "violates PodSecurity" in refusal.message

    eventually(is_enforced)  # admission learns of the label through a watch


async def nothing(request, client):
    """A reconciler or a webhook."""
