import pytest

from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.things import Thing


@pytest.fixture
def healthy(cluster, start):
    """Runs controllers, and looks for findings after every reconcile.

    Each reconcile moves the clock by `step` seconds, so that the healthy behaviour lasts.
    """
    seen = []

    def run(*reconcilers, step=1, **options):
        def setup(manager):
            for number, reconcile in enumerate(reconcilers):
                manager.add_controller(f"thing-{number}", reconcile, kind=Thing, **options)

        def look(runtime):
            running.clock.advance(step)
            seen.extend(runtime.diagnosis.report().findings)

        running = start(setup)
        running.thread.call(lambda runtime: runtime._sinks.append(lambda record: look(runtime)))
        return running.wait_running()

    yield run
    assert cluster.reconciles
    # A run that the machine delays can span many steps of the clock.
    assert [each for each in seen if each["code"] != "slow-reconcile"] == []


@pytest.fixture
def faulty(start):
    """Runs one controller, named `thing`."""

    def run(reconcile, *, kind=Thing, **options):
        return start(
            lambda manager: manager.add_controller("thing", reconcile, kind=kind, **options)
        ).wait_running()

    return run
