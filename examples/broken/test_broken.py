from pathlib import Path

import pytest

from pilothouse.testing import eventually

from .main import Gremlin, setup


@pytest.fixture
def runs(cluster):
    """Start the operator, and return a function that lists a named controller's runs."""
    cluster.apply(Path(__file__).parent)
    cluster.run(setup, restricted=True)
    return lambda name: [run for run in cluster.reconciles if run["controller"] == name]


def mend(cluster, name):
    cluster.client.patch(cluster.client.get(Gremlin, name), {"spec": {"mended": True}})


def test_the_loop_feeds_on_its_own_writes_until_mended(cluster, runs):
    eventually(lambda: len(runs("broken-hot-loop")) > 3)
    (trigger,) = runs("broken-hot-loop")[-1]["triggers"]
    assert (trigger["own_write"], trigger["paths"]) == (True, ["status.lastChecked"])

    mend(cluster, "restless")
    eventually(lambda: runs("broken-hot-loop")[-1]["writes"] == [])


def test_the_two_sides_undo_each_other(cluster, runs):
    def has_undone(side):
        later_runs = runs(f"broken-field-fight-{side}")[1:]
        return any("status.color" in w["paths"] for run in later_runs for w in run["writes"])

    eventually(lambda: has_undone("red") and has_undone("blue"))


def test_the_failure_repeats_until_mended(cluster, runs):
    eventually(lambda: len(runs("broken-failing")) > 3)
    assert "gremlin-food" in runs("broken-failing")[-1]["error"]
    assert cluster.explain(Gremlin.new("hungry"))["health"] == "degraded"

    mend(cluster, "hungry")
    eventually(lambda: runs("broken-failing")[-1]["outcome"] == "success")
