"""Workers that die or hang with a batch half stored."""

from contextlib import ExitStack

import pytest

from tests.drills.installations import frozen
from tests.drills.waiting import until

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]


def test_a_worker_killed_in_mid_batch_loses_and_doubles_nothing(fleet, drill):
    with fleet.worker_held_in_mid_batch() as worker:
        victim = worker.child("worker")
        victim.kill()
        drill.work_goes_on()
    until(lambda: worker.child("worker") not in (None, victim))
    drill.finish()
    counted = sum(sum(row["counts"].values()) for row in fleet.web.results("controllers/"))
    assert fleet.sql("SELECT count(*) FROM controllers_app_reconcile") == [(counted,)]


def test_a_worker_that_hangs_in_mid_batch_does_not_hold_up_the_other(fleet, drill):
    """To the database, that is how the loss of a worker's machine looks."""
    with ExitStack() as hanging:
        with fleet.worker_held_in_mid_batch() as worker:
            hanging.enter_context(frozen(worker.child("worker").pid))
        with drill.pause() as state:
            drill.pause_holds(state)
        drill.work_goes_on()
        drill.storing_goes_on()
    drill.finish()
