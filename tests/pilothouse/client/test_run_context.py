"""A run's context, as a way in for handlers other than a Python reconciler."""

import pytest

from pilothouse import ClientRevoked
from pilothouse.client.run_context import RunContext
from pilothouse.testing import eventually
from tests.support.things import Thing


def test_a_thread_of_the_run_finds_its_context_and_can_revoke_it(cluster, client, start):
    def reconcile(request, client):
        run = RunContext.current()
        thing = client.get(Thing, request.name, request.namespace)
        run.revoke("it was told to stop")
        run.revoke("a later reason")
        with pytest.raises(ClientRevoked, match="it was told to stop"):
            client.delete(thing)

    start(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    client.create(Thing.new("a"))
    record = eventually(lambda: cluster.reconciles)[0]
    assert (record["outcome"], record["error"], record["writes"]) == ("success", "", [])
    assert RunContext.current() is None
