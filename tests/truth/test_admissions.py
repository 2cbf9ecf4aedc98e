"""What history says of a request is what the API server did with it."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pilothouse import ApiError, Denied, NotFound
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.things import Thing
from webhooks_app.models import Admission

pytestmark = pytest.mark.django_db

BEHAVIOURS = ("allow", "deny", "patch", "crash", "timeout")


async def behave(request, client):
    behaviour = request.name.partition("-")[0]
    if behaviour == "deny":
        raise Denied("no")
    if behaviour == "crash":
        raise KeyError("oops")
    if behaviour in ("patch", "timeout"):
        request.object["spec"] = {"patched": True}
    if behaviour == "timeout":
        await asyncio.Future()


async def allow(request, client):
    pass


def stored(client, name):
    """Try to create a Thing, and return what the cluster then has."""
    try:
        client.create(Thing.new(name))
    except ApiError as error:
        assert "webhook" in error.message  # noqa: PT017 - most of these are meant to succeed
    try:
        return client.get(Thing, name)
    except NotFound:
        return None


def history(cluster, count):
    eventually(lambda: len(cluster.admissions) == count)
    make.Reporter().store(*cluster.admissions)
    return Admission.objects.all()


@pytest.mark.parametrize("split", [False, True], ids=["whole", "split"])
@pytest.mark.parametrize("policy", ["Fail", "Ignore"])
@pytest.mark.parametrize("add", ["add_defaulter", "add_validator"])
def test_every_answer_under_every_policy(cluster, client, add, policy, split):
    def setup(manager):
        if split:
            getattr(manager, add)(Thing, allow, path="/hook", timeout=20)
        getattr(manager, add)(Thing, behave, path="/hook", failure_policy=policy, timeout=2)

    cluster.run(setup)
    names = [f"{behaviour}-{number}" for behaviour in BEHAVIOURS for number in range(3)]
    with ThreadPoolExecutor(len(names)) as pool:
        truth = dict(zip(names, pool.map(lambda name: stored(client, name), names), strict=True))

    rows = history(cluster, len(names) * (1 + split))
    for name, obj in truth.items():
        calls = rows.filter(name=name)
        assert all(call.allowed for call in calls) == (obj is not None), name
        assert any(call.outcome == "patched" for call in calls) == ("spec" in (obj or {})), name
        parts = sorted((call.part, call.parts) for call in calls)
        assert parts == ([(1, 2), (2, 2)] if split else [(None, None)])
    assert (truth["timeout-0"] is not None, truth["crash-0"]) == (policy == "Ignore", None)
    # On a stalled machine an answer can still be late, and then must not claim to have counted.
    late = {"ignored" if policy == "Ignore" else "error", "unanswered"}
    assert {row.outcome for row in rows.filter(name__startswith="timeout").exclude(part=1)} <= late


def test_our_answer_comes_before_the_api_server_gives_up(cluster, client):
    cluster.run(lambda manager: manager.add_validator(Thing, behave, timeout=2))
    with pytest.raises(ApiError, match="no answer before the webhook's timeout"):
        client.create(Thing.new("timeout"))
    assert history(cluster, 1).get().admitted is False


@pytest.mark.parametrize("policy", ["Fail", "Ignore"])
def test_an_answer_that_nobody_waited_for_claims_nothing(cluster, client, policy):
    given_up = threading.Event()

    async def block(request, client):
        request.object["spec"] = {"patched": True}
        given_up.wait(30)  # on the event loop, so that the deadline cannot fire

    cluster.run(lambda m: m.add_defaulter(Thing, block, failure_policy=policy, timeout=1))
    obj = stored(client, "one")
    given_up.set()
    row = history(cluster, 1).get()
    assert (row.outcome, row.admitted, row.paths) == ("unanswered", None, [])
    assert row.allowed == (obj is not None) == (policy == "Ignore")
    assert "hung up" in row.message
    assert policy in row.message


def test_a_request_that_waited_behind_a_blocked_loop_claims_nothing(cluster, client, start, gate):
    async def deny(request, client):
        raise Denied("no")

    running = start(lambda m: m.add_validator(Thing, deny, failure_policy="Ignore", timeout=5))
    running.thread.wait_ready()
    assert stored(client, "first") is None  # which leaves a connection open
    blocked = threading.Event()
    running.thread._running[1].call_soon_threadsafe(lambda: (blocked.set(), gate.wait(30)))
    blocked.wait(30)
    assert stored(client, "second")
    gate.set()
    assert history(cluster, 2).get(name="second").admitted is None
