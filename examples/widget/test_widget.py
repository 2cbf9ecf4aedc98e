from pathlib import Path

import pytest

from pilothouse import ApiError
from pilothouse.testing import admit

from .main import ConfigMap, Widget, default, setup, validate


@pytest.fixture
def operator(cluster):
    cluster.apply(Path(__file__).with_name("crd.yaml"))
    cluster.run(setup, restricted=True)


def test_size_defaults_to_one():
    assert admit(default, Widget.new("blue")).object["spec"] == {"size": 1}


def test_size_is_at_most_ten():
    assert admit(validate, Widget.new("blue", spec={"size": 10})).allowed
    assert admit(validate, Widget.new("blue", spec={"size": 11})).fields == ["spec.size"]


def test_the_cluster_refuses_a_large_widget(cluster, operator):
    with pytest.raises(ApiError) as refusal:
        cluster.client.create(Widget.new("blue", spec={"size": 11}))
    assert "spec.size: Invalid value: 11: at most 10" in refusal.value.message


def test_each_widget_gets_a_config_map_and_a_status(cluster, operator):
    cluster.apply(Path(__file__).with_name("samples.yaml"))
    cluster.settle()

    assert cluster.client.get(ConfigMap, "small")["data"] == {"size": "1"}
    assert cluster.client.get(ConfigMap, "large")["data"] == {"size": "8"}
    (ready,) = cluster.client.get(Widget, "large")["status"]["conditions"]
    assert ready["status"] == "True"
    assert cluster.explain(Widget.new("large"))["health"] == "healthy"
    assert cluster.findings == []
    cluster.assert_idempotent()


def test_a_deleted_config_map_comes_back(cluster, operator):
    cluster.client.create(Widget.new("blue"))
    cluster.settle()

    cluster.client.delete(cluster.client.get(ConfigMap, "blue"))
    cluster.settle()

    assert cluster.client.get(ConfigMap, "blue")["data"] == {"size": "1"}
