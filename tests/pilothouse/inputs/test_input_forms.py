"""Manifests and kubeconfigs, in the forms that other tools and hurried people leave them in."""

import json

import pytest

from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import MAX_DEPTH
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents

WIDGET = {"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}
SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "input").write_text(text, encoding)
        return read_documents([tmp_path / "input"])

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", ["Done \N{ROCKET}", 1e-07, 1e21])
def test_json_is_read_as_json(read, value, encoding):
    widget = WIDGET | {"spec": {"value": value}}
    (document,) = read("\n" + json.dumps(widget), encoding)
    assert document.obj == widget
    assert document.source.endswith("line 2")


def test_json_is_held_to_the_limit_on_depth(read):
    def nested(levels):
        return json.dumps(WIDGET | {"spec": json.loads("[" * levels + "]" * levels)})

    assert read(nested(MAX_DEPTH - 1))
    with pytest.raises(StartupError, match="line 1: nested more than"):
        read(nested(MAX_DEPTH))


def test_objects_with_no_separator_are_refused_rather_than_lost(read):
    with pytest.raises(StartupError, match=r"line 5: kind is already set at line 2\. .* --- "):
        read(SETTINGS + SETTINGS)


def test_one_object_may_repeat_a_key_as_kubectl_lets_it(read):
    assert len(read(SETTINGS + "kind: ConfigMap\n")) == 1


def test_an_empty_kubeconfig_is_called_empty(tmp_path):
    (tmp_path / "config").touch()
    with pytest.raises(StartupError, match="config: it is empty"):
        ClusterConfig.load(tmp_path / "config")
