"""Defines the fixtures of the pytest plugin."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from pilothouse.testing.harness import Cluster

if TYPE_CHECKING:
    from pilothouse.local.control_plane import ControlPlane


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory: pytest.TempPathFactory) -> Iterator["ControlPlane"]:
    """Start etcd, kube-apiserver and the garbage collector, once for all tests."""
    # This import is here because every pytest run loads the plugin, and most need no cluster.
    from pilothouse.local.control_plane import ControlPlane

    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as plane:
        yield plane


@pytest.fixture
def cluster(control_plane: "ControlPlane", caplog: pytest.LogCaptureFixture) -> Iterator[Cluster]:
    """Give the test a real cluster, and a namespace of its own in it."""
    if logging.getLogger().getEffectiveLevel() > logging.INFO:
        caplog.set_level(logging.INFO)  # `pilothouse run` logs at this level.
    with Cluster(control_plane) as test_cluster:
        yield test_cluster
