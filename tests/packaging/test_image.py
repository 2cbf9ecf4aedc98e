"""The Dockerfile that `init` writes, built without a container engine and run as a pod."""

import json
import shutil
from importlib.metadata import distributions, version

import pytest

from pilothouse import Kind
from pilothouse.cli.revision import revision_of
from tests.drills.waiting import until
from tests.packaging.builder import BuiltImage
from tests.support.command import REPOSITORY, run_to_end
from tests.support.deployed import Deployed
from tests.support.manifests import restrict
from tests.support.pods import Node

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]

ConfigMap, Site = Kind("v1", "ConfigMap"), Kind("example.com/v1", "Site")
WHEEL = f"vendor/pilothouse-{version('pilothouse')}-py3-none-any.whl"


def deploys(deployed, token):
    headers = {"Authorization": f"Bearer {token}"}
    answer = deployed.through_service("shop-web", "/api/v1/deploys/", headers=headers)
    return json.loads(answer.text)["results"]


def test_the_image_has_the_operator_and_its_data_but_nothing_private(image):
    files = {str(f.relative_to(image.path("."))) for f in image.path(".").rglob("*") if f.is_file()}
    generated = {"main.py", "api.py", "test_main.py", "samples/sample.yaml", "pyproject.toml"}
    generated |= {"README.md", "Dockerfile", "requirements.txt", "vendor/constraints.txt", WHEEL}
    files.discard(".dockerignore")  # Docker's client always sends it.

    assert files - generated == {"shop/__init__.py", "shop/kubeconfig.py", "shop/pages/index.html"}
    assert generated <= files


def test_a_change_to_the_code_would_not_install_the_dependencies_again(image):
    assert image.copied_before_pip == {"requirements.txt", "vendor/constraints.txt", WHEEL}


def test_the_libraries_have_the_versions_that_init_saw_and_pilothouse_is_the_projects(image):
    (site_packages,) = image.path("/usr/local").glob("lib/*/site-packages")
    installed = {each.name: each for each in distributions(path=[str(site_packages)])}
    del installed["pip"]

    assert WHEEL in installed.pop("pilothouse").read_text("direct_url.json")
    assert installed.pop("tomli_w").version == "1.0.0"
    assert {name: each.version for name, each in installed.items()} == {
        name: version(name) for name in installed
    }


def test_the_single_pod_reconciles_with_only_what_the_image_holds(
    image, project, cluster, tmp_path
):
    namespace = f"{cluster.namespace}-system"
    restrict(cluster, namespace)
    options = ("--image=example.com/shop", "--layout=single", f"--namespace={namespace}")
    shutil.copytree(project, tmp_path / "shop")
    manifests = run_to_end(tmp_path / "shop", "manifests", "main.py", *options)
    assert manifests.status == 0, manifests.stderr

    with Deployed(Node(cluster, tmp_path / "node", image), manifests.stdout) as deployed:
        deployed.start()
        cluster.client.create(Site.new("first", spec={"text": "Hello"}))
        until(lambda: cluster.client.get(ConfigMap, "first")["data"] == {"text": "Hello"})

        (pod,) = deployed.pods
        assert pod.run(*image.entrypoint, "--version").startswith("pilothouse ")
        assert pod.run("sh", "-c", f"test -e {REPOSITORY}/pyproject.toml || id -un") == "pilothouse"
        assert pod.run("cat", "/operator/shop/pages/index.html") == "Hello"
        pod.run("python", "-c", "import shop.kubeconfig, psycopg, psycopg_pool")
        token = pod.run("pilothouse", "token")
        (deploy,) = until(lambda: deploys(deployed, token))
        assert deploy["revision"] == revision_of({project / "main.py", project / "api.py"})
        assert "Download" not in pod.process.log
        assert pod.stop() == 0
    assert image.env["PILOTHOUSE_DATA_DIR"].startswith("/tmp/")  # The other layouts rely on it.


@pytest.mark.parametrize(
    "step", ["ADD . .", "COPY --chown=1 . .", "RUN make", "RUN rm -rf a; make", "FROM pilothouse"]
)
def test_the_builder_refuses_a_step_that_it_does_not_know(step, tmp_path):
    (tmp_path / "Dockerfile").write_text(step)
    with pytest.raises(NotImplementedError):
        BuiltImage(tmp_path, tmp_path / "root").build()
