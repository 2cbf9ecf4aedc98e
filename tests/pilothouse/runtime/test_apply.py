"""Manifests for `--apply` that could never be sent are refused before a cluster starts."""

import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.documents import read_documents


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (f"metadata: {{name: a}}, data: {{serial: {10**30}}}", "exceeds 64-bit range"),
        ("metadata: {name: a, namespace: 2024}", "metadata.namespace must be text"),
    ],
)
def test_a_number_that_lacks_its_quotes_is_refused_with_its_line(tmp_path, rest, cause):
    (tmp_path / "bad.yaml").write_text(f"\n{{apiVersion: v1, kind: ConfigMap, {rest}}}")
    with pytest.raises(StartupError, match=f"bad.yaml, line 2: .*{cause}"):
        read_documents([tmp_path])


def test_a_folder_s_subfolders_are_read_but_for_what_is_no_manifest(tmp_path, caplog):
    def manifest(name):
        return f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n"

    for name, text in {
        "top.yaml": manifest("top"),
        "a/b/deep.yml": manifest("deep"),
        "a/kustomization.yaml": "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization",
        "patches/top.yaml": manifest("top"),
        "roles/tasks/main.yml": "- debug:",
        "chart/broken.yaml": "a: [",
        ".git/hidden.yaml": manifest("hidden"),
        "env/pyvenv.cfg": "",
        "env/installed.yaml": manifest("installed"),
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "a/loop").symlink_to(tmp_path)

    found = read_documents([tmp_path])

    assert [each.obj["metadata"]["name"] for each in found] == ["top", "deep"]
    broken, patch = caplog.messages
    assert ("chart/broken.yaml" in broken, "patches/top.yaml" in patch) == (True, True)
