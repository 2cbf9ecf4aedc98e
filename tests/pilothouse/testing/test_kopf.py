"""The `cluster` fixture's checks, with kopf's handlers."""

import asyncio

import kopf
import pytest

from pilothouse.kopf.registration import register
from tests.pilothouse.kopf.conftest import _quick_exit, registry  # noqa: F401
from tests.support.kopf import THINGS
from tests.support.things import Thing, Zone, do_nothing


@pytest.fixture
def run(cluster, registry):  # noqa: F811
    return lambda *setups: cluster.run(lambda manager: register(manager, registry), *setups)


def test_a_handler_s_failure_lasts_until_a_pass_makes_it_good(cluster, client, run):
    @kopf.on.create(THINGS)
    def patient(**_):
        raise kopf.TemporaryError("The database is not ready", delay=60)

    @kopf.on.event(THINGS)
    def fine(**_):
        pass

    @kopf.on.create(THINGS, labels={"sized": "yes"})
    def measure(spec, **_):
        return spec["size"]

    run()
    client.create(Thing.new("waits"))
    cluster.settle()

    broken = client.create(Thing.new("broken", labels={"sized": "yes"}))
    with pytest.raises(AssertionError, match=r"handler measure .*/broken: KeyError") as caught:
        cluster.settle()
    assert 'return spec["size"]' in str(caught.value)

    client.patch(broken, {"metadata": {"labels": {"edited": "yes"}}})
    with pytest.raises(AssertionError, match="handler measure"):
        cluster.settle()

    (result,) = cluster.explain(broken)["results"]
    handlers = {each["id"]: each for each in result["handlers"]}
    assert (result["health"], handlers["measure"]["state"]) == ("degraded", "backing-off")
    assert handlers["measure"]["last_call"]["outcome"] == "failed"
    assert "test_kopf.py" in handlers["measure"]["location"]

    client.delete(broken)
    cluster.settle()


def test_it_waits_for_a_change_that_kopf_has_not_taken_yet(cluster, client, run):
    sizes = []

    @kopf.index(THINGS)
    async def slow_index(**_):
        """kopf calls this before a pass begins, so the manager sees no run meanwhile."""
        await asyncio.sleep(0.1)

    @kopf.on.event(THINGS)
    def note(event, spec, **_):
        sizes.append((event["type"], spec["size"]))

    thing = client.create(Thing.new("a", spec={"size": 1}))
    run()
    cluster.settle()
    assert sizes == [(None, 1)]

    client.patch(thing, {"spec": {"size": 2}})
    cluster.settle()
    assert sizes[-1] == ("MODIFIED", 2)

    client.delete(thing)
    cluster.settle()
    assert sizes[-1] == ("DELETED", 2)


def test_a_quick_retry_passes_and_a_delete_handler_that_gives_up_fails_once(cluster, client, run):
    @kopf.on.create(THINGS, backoff=0.05)
    def flaky(retry, **_):
        if retry < 2:
            raise ValueError("Not yet")
        return "done"

    @kopf.on.delete(THINGS)
    def clean_up(**_):
        raise kopf.PermanentError("The bucket is not empty")

    run()
    thing = client.create(Thing.new("a"))
    cluster.settle()
    assert client.get(Thing, "a")["status"]["flaky"] == "done"

    client.delete(thing)
    with pytest.raises(AssertionError, match=r"handler clean_up .* The bucket is not empty"):
        cluster.settle()
    assert client.list(Thing, cluster.namespace) == []
    cluster.settle()


def test_assert_idempotent_refuses_kopf_and_checks_the_named_controllers(cluster, client, run):
    @kopf.on.create(THINGS)
    def create(**_):
        pass

    run(lambda manager: manager.add_controller("zones", do_nothing, kind=Zone))
    client.create(Thing.new("a"))
    client.create(Zone.new(cluster.namespace))

    with pytest.raises(AssertionError, match=r"because kopf .* assert_idempotent\('zones'\)"):
        cluster.assert_idempotent()
    cluster.assert_idempotent("zones")
