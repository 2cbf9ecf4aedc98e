"""The revision of a manager that `manifests` deploys follows its image, whatever changes that."""

from dataclasses import replace

import pytest
import yaml

from pilothouse import Kind, Manager
from pilothouse.deployment.generated_folder import GeneratedFolder
from pilothouse.deployment.installation import Installation
from pilothouse.deployment.kustomize import write_base
from pilothouse.runtime.revision import image_revision
from pilothouse.testing import eventually
from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.manifests import container, of_kind, render

Pod = Kind("v1", "Pod")


def no_registrations(manager):
    """An operator's setup."""


@pytest.mark.parametrize(
    ("image", "revision"),
    [
        ("example.com:5000/shop:1.4", "1.4"),
        (f"example.com/shop@sha256:{'ab' * 32}", "ab" * 6),
        ("example.com:5000/shop", ""),
        ("shop:latest", ""),
    ],
)
def test_it_is_the_tag_or_else_the_digest(image, revision):
    assert image_revision(image) == revision


def test_it_follows_an_image_that_kustomize_changed(cluster, start, tmp_path):
    namespace, client = cluster.namespace, cluster.client
    install = Installation(Manager("shop"), ["shop.py"], "example.com/shop:1", namespace)
    write_base(install, GeneratedFolder(tmp_path / "base"))
    images = [{"name": "example.com/shop", "newTag": "2.0"}]
    kustomization = {"resources": ["base"], "images": images}
    (tmp_path / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    objects = list(yaml.safe_load_all(cluster.kubectl("kustomize", str(tmp_path)).stdout))
    deployment = of_kind(objects, "Deployment")["shop-manager"]
    assert not [word for word in container(deployment)["args"] if "--revision" in word]

    for kind in ("ServiceAccount", "Role", "RoleBinding"):
        for obj in of_kind(objects, kind).values():
            client.apply(obj)
    spec = deployment["spec"]["template"]["spec"]
    spec["containers"].insert(0, {"name": "sidecar", "image": "example.com/proxy:9"})
    client.create(Pod.new("shop-abc", namespace, spec=spec))
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/shop/token"
    token = client.request("POST", path, {"spec": {}})["status"]["token"]
    account = replace(cluster._config, user={"token": token}, namespace=namespace)
    as_account = f"--as=system:serviceaccount:{namespace}:shop"
    eventually(lambda: "yes" in cluster.kubectl("auth", "can-i", "get", "pods", as_account).stdout)

    running = start(no_registrations, via=account, revision="digest", pod_name="shop-abc")

    assert eventually(lambda: running.thread.snapshot()["revision"]) == "2.0"


def test_it_is_unknown_during_an_outage_and_the_source_s_digest_after_a_refusal(
    start, proxy, caplog
):
    proxy.answer("/pods/gone", 503)
    running = start(no_registrations, via=proxy.config, revision="digest", pod_name="gone")
    eventually(lambda: len(proxy.seen("/pods/gone")) > 1)
    assert running.thread.snapshot()["revision"] == ""

    proxy.mend()

    assert eventually(lambda: running.thread.snapshot()["revision"]) == "digest"
    assert "cannot read its own Pod" in caplog.text


def test_a_manager_with_no_dashboard_may_not_read_pods():
    assert "pods" not in str(render(Manager("shop"), layout="bare"))
