import pytest

from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.testing import eventually
from tests.support.manager_fixtures import *  # noqa: F403
from tests.support.things import Thing, get_thing


@pytest.fixture
def operate(start):
    """Runs one controller, whose function is given the Thing in place of the request."""

    def run(work, *, options=None, **registration):
        async def reconcile(request, client):
            return await work(await get_thing(request, client), client)

        def setup(manager):
            manager.add_controller("thing", reconcile, kind=Thing, **registration)

        return start(setup, **options or {}).wait_running()

    return run


@pytest.fixture
def observe(cluster, start, monkeypatch):
    def run(*kinds, readable=None, **options):
        monkeypatch.setattr(cluster, "_record", lambda record: None)
        running = start(lambda _: None, observed=list(map(KindPattern.parse, kinds)), **options)

        def is_judging():
            snapshot = running.thread.snapshot()
            seen = [each for each in snapshot["judged"] if not each["blind_because"]]
            is_ready = len(seen) == (readable or len(kinds))
            return is_ready and snapshot["event_watch"]["state"] != "starting"

        eventually(is_judging)
        return running

    return run
