import pytest

from tests.support.findings import QUICK
from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.things import Thing


@pytest.fixture
def healthy(cluster, start):
    """Runs controllers, and looks for findings after every reconcile."""
    seen = []

    def run(*reconcilers, thresholds=QUICK, **options):
        def setup(manager):
            for number, reconcile in enumerate(reconcilers):
                manager.add_controller(f"thing-{number}", reconcile, kind=Thing, **options)

        def look(runtime):
            runtime._sinks.append(lambda record: seen.extend(runtime.diagnosis.report().findings))

        running = start(setup, thresholds=thresholds)
        running.thread.call(look)
        return running.wait_running()

    yield run
    assert cluster.reconciles
    assert seen == []


@pytest.fixture
def faulty(start):
    """Runs one controller, named `thing`."""

    def run(reconcile, *, kind=Thing, thresholds=QUICK, **options):
        return start(
            lambda manager: manager.add_controller("thing", reconcile, kind=kind, **options),
            thresholds=thresholds,
        ).wait_running()

    return run
