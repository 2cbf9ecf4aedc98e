"""`settle` and `advance` fail while a native controller's runs fail."""

import asyncio

import pytest

from pilothouse import NotFound, Requeue, RetryError, TerminalError
from pilothouse.testing import eventually
from tests.support.things import get_thing, outcomes


def message_of(call, *arguments):
    with pytest.raises(AssertionError) as caught:
        call(*arguments)
    return str(caught.value)


def test_a_failure_names_the_controller_the_object_the_error_and_the_line(cluster, operate):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        return thing["spec"]["size"]

    operate(reconcile)
    cluster.settle(allow_failures=True)
    cluster.reconciles.clear()

    message = message_of(cluster.settle)
    assert f"The controller things failed on Thing {cluster.namespace}/a: KeyError" in message
    assert 'return thing["spec"]["size"]' in message
    assert "allow_failures=True" in message


def test_only_a_few_terminal_errors_are_shown_and_a_good_run_ends_them(cluster, client, operate):
    async def reconcile(request, client):
        if "spec" not in await get_thing(request, client):
            raise TerminalError("It has no spec")

    things = operate(reconcile, "abcde")

    message = message_of(cluster.settle)
    assert message.count("The controller things failed") == 3
    assert "This leaves out 2 more failures." in message

    for thing in things:
        client.patch(thing, {"spec": {"size": 1}})
    cluster.settle()


def test_a_timeout_is_a_failure(cluster, operate):
    async def reconcile(request, client):
        await asyncio.Event().wait()

    operate(reconcile, timeout=0.01)

    message = message_of(cluster.settle)
    assert "it outlasted its timeout" in message
    assert "await asyncio.Event().wait()" in message


def test_a_wait_is_no_failure_even_after_one(cluster, operate):
    async def reconcile(request, client):
        if not outcomes(cluster, request.name):
            raise ValueError("The first run fails")
        if request.name == "a":
            raise RetryError("The database is not ready", after=60)
        return Requeue(after=60)

    operate(reconcile, "ab")
    cluster.settle()

    assert (outcomes(cluster, "a"), outcomes(cluster, "b")) == (["error"] * 2, ["error", "requeue"])


def test_it_waits_for_seven_quick_retries(cluster, operate):
    async def reconcile(request, client):
        if len(cluster.reconciles) < 7:
            raise ValueError("Not yet")

    operate(reconcile)
    cluster.settle()

    assert outcomes(cluster) == ["error"] * 7 + ["success"]


@pytest.fixture
def fail_after_deletion(cluster, client, operate):
    def start(error):
        async def reconcile(request, client):
            try:
                await get_thing(request, client)
            except NotFound:
                raise error from None

        (thing,) = operate(reconcile)
        cluster.settle()
        client.delete(thing)

    return start


def test_an_object_that_is_gone_fails_it_while_it_is_retried(cluster, fail_after_deletion):
    fail_after_deletion(ValueError("The clean-up failed"))

    assert "The clean-up failed" in message_of(cluster.settle)
    assert "The clean-up failed" in message_of(cluster.settle)


def test_a_terminal_error_of_an_object_that_is_gone_fails_it_once(cluster, fail_after_deletion):
    fail_after_deletion(TerminalError("The clean-up failed"))

    assert "The clean-up failed" in message_of(cluster.advance, 1)
    cluster.settle()


def test_advance_fails_only_for_what_still_fails_after_the_jump(cluster, operate):
    errors = ["The service is down"]

    async def reconcile(request, client):
        if errors:
            raise ValueError(errors[0])

    operate(reconcile)
    cluster.advance(600, allow_failures=True)
    assert "The service is down" in message_of(cluster.advance, 600)

    errors.clear()
    cluster.advance(600)
    assert outcomes(cluster)[-1] == "success"


def test_a_cluster_that_does_not_settle_also_reports_its_failures(cluster, operate, gate):
    def reconcile(request, client):
        if request.name == "a":
            raise TerminalError("It is broken")
        gate.wait()

    operate(reconcile, "ab", workers=2)
    eventually(lambda: outcomes(cluster, "a"))

    message = message_of(cluster.settle, 0)
    assert message.startswith("Not settled after 0 s: the controller things is still reconciling")
    assert "It is broken" in message
