import pytest

from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.testing import eventually
from tests.support.manager_fixtures import *  # noqa: F403


@pytest.fixture
def observe(cluster, start, monkeypatch):
    """Starts a manager that observes these patterns. Its records go to `cluster.changes`."""

    def observe(*patterns, setup=lambda manager: None, **options):
        monkeypatch.setattr(cluster, "_record", keep)
        running = start(setup, observed=list(map(KindPattern.parse, patterns)), **options)
        eventually(
            lambda: all(o["state"] != "starting" for o in running.thread.snapshot()["observed"])
        )
        return running

    def keep(record):
        if record["type"] == "change":
            cluster.changes.append(record)

    cluster.changes = []
    return observe
