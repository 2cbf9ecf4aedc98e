"""What the real `kustomize` makes of the base that `manifests --output` writes."""

import shutil
import subprocess

import pytest
import yaml

from pilothouse import Kind
from pilothouse.cli import manifests
from pilothouse.cli.arguments import parse
from pilothouse.deployment.layouts import Layout
from pilothouse.inputs.errors import StartupError
from tests.support.command import EXAMPLES
from tests.support.docs import ROOT, blocks
from tests.support.manifests import container, install_stand_in_crds, of_kind

pytestmark = [
    pytest.mark.integration,
    pytest.mark.skipif(not shutil.which("kustomize"), reason="kustomize is not installed"),
]

WIDGET = str(EXAMPLES / "widget/main.py")
REPOSITORY = "registry.example.com/widget"


def generate(*words, image=f"{REPOSITORY}:1.0"):
    manifests.perform(parse("manifests", manifests, [*words, f"--image={image}"]))


def kustomize(folder, *words):
    result = subprocess.run(
        ["kustomize", *words], cwd=folder, capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def load(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def build(folder):
    return load(kustomize(folder, "build"))


def in_order(objects):
    def identity(obj):
        return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]

    return sorted(objects, key=identity)


def containers(objects):
    found = map(container, of_kind(objects, "Deployment").values())
    return {each["name"]: each for each in found}


def images(objects):
    return [each["image"] for each in containers(objects).values()]


@pytest.mark.parametrize("layout", Layout)
def test_a_base_builds_to_the_printed_objects_and_its_namespace(tmp_path, capsys, layout):
    words = [WIDGET, str(EXAMPLES / "routine/main.py"), f"--layout={layout}", "--prometheus-rule"]
    words += ["--watch-namespace=a", "--watch-namespace=b", "--namespace=ops"]
    words += ["--ingress=ops.example.com"] * layout.serves_dashboard
    generate(*words)
    printed = load(capsys.readouterr().out)

    generate(*words, f"--output={tmp_path}")

    namespace, *others = build(tmp_path)
    assert (namespace["kind"], namespace["metadata"]["name"]) == ("Namespace", "ops")
    assert in_order(others) == in_order(printed)


@pytest.mark.parametrize(
    "image",
    [
        "localhost:5000/widget",
        "localhost:5000/widget:1e3",
        f"widget@sha256:{'ab' * 32}",
        f"widget:1.10@sha256:{'ab' * 32}",
    ],
)
def test_every_form_of_an_image_is_put_together_again(tmp_path, image):
    generate(WIDGET, "--layout=bare", f"--output={tmp_path}", image=image)

    assert images(build(tmp_path)) == [image]


def test_the_api_server_takes_a_base_whose_namespace_does_not_exist_yet(cluster, tmp_path):
    install_stand_in_crds(cluster)
    namespace = f"{cluster.namespace}-new"
    words = "--observe=deploy", "--name=shop", "--prometheus-rule", "--ingress=ops.example.com"
    generate(*words, f"--namespace={namespace}", f"--output={tmp_path}")

    built = kustomize(tmp_path, "build")
    options = "--server-side", "--validate=strict", f"--namespace={namespace}"
    applied = cluster.kubectl("apply", *options, "-f", "-", stdin=built)

    assert (applied.returncode, applied.stderr) == (0, "")
    stored = cluster.client.list(Kind("apps/v1", "Deployment"), namespace)
    assert images(stored) == [f"{REPOSITORY}:1.0"] * 3


def test_an_edited_image_reaches_every_container_until_the_base_is_generated_again(
    tmp_path, caplog
):
    words = WIDGET, "--prometheus-rule", f"--output={tmp_path}"
    generate(*words, image=f"{REPOSITORY}:first")

    kustomize(tmp_path, "edit", "set", "image", f"{REPOSITORY}:second")

    assert images(build(tmp_path)) == [f"{REPOSITORY}:second"] * 3
    assert [file.name for file in tmp_path.iterdir() if ":first" in file.read_text()] == []
    assert "first" not in kustomize(tmp_path, "build")

    generate(*words, image=f"{REPOSITORY}:second")
    assert "had the image" not in caplog.text
    generate(*words, image=f"{REPOSITORY}:first")
    assert f"had the image {REPOSITORY}:second, and now has {REPOSITORY}:first." in caplog.text
    assert images(build(tmp_path)) == [f"{REPOSITORY}:first"] * 3


def test_other_edits_of_the_kustomization_are_not_dropped(tmp_path):
    generate(WIDGET, f"--output={tmp_path}")
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(Kind("v1", "ConfigMap").new("mine")))
    kustomize(tmp_path, "edit", "add", "resource", "mine.yaml")
    kustomize(tmp_path, "edit", "set", "replicas", "widget-web=2")

    with pytest.raises(StartupError, match=r"lost: the field replicas, the resource mine\.yaml"):
        generate(WIDGET, f"--output={tmp_path}")

    assert "mine" in of_kind(build(tmp_path), "ConfigMap")


def test_the_overlay_in_the_docs_sets_the_image_and_the_resources(tmp_path):
    (overlay,) = blocks(ROOT / "docs/manifests.md", "yaml")
    (tmp_path / "production").mkdir()
    (tmp_path / "production/kustomization.yaml").write_text(overlay.text)
    generate(WIDGET, f"--output={tmp_path / 'base'}")
    expected = build(tmp_path / "base")
    for role in ("manager", "web", "worker"):
        containers(expected)[role]["image"] = f"{REPOSITORY}:1.1"
    containers(expected)["manager"]["resources"] = {
        "requests": {"cpu": "200m", "memory": "512Mi"},
        "limits": {"memory": "1Gi"},
    }

    assert build(tmp_path / "production") == expected


def test_two_operators_that_share_a_namespace_build_together(tmp_path):
    for name, layout in (("widget", "fleet"), ("mill", "manager")):
        words = f"--name={name}", f"--layout={layout}", "--namespace=ops", "--shared-namespace"
        generate(WIDGET, *words, f"--output={tmp_path / name}")
    (tmp_path / "kustomization.yaml").write_text("resources: [widget, mill]")

    objects = build(tmp_path)

    assert {"widget-manager", "mill-manager"} < of_kind(objects, "Deployment").keys()
    assert of_kind(objects, "Namespace") == {}
