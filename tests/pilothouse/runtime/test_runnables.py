import asyncio

from pilothouse.testing import eventually
from tests.support.things import ConfigMap, Thing


def runnable_of(running):
    return running.thread.snapshot()["runnables"][0]


def test_a_runnable_starts_before_the_controllers_and_is_cancelled_after_them(
    cluster, client, start
):
    order = []

    async def pool(client):
        order.append("opened")
        try:
            await asyncio.Future()
        finally:
            await client.create(ConfigMap.new("farewell", cluster.namespace))
            order.append("closed")

    async def reconcile(request, client):
        order.append("reconciling")
        try:
            await asyncio.Future()
        finally:
            order.append("cut short")

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing)
        manager.add_runnable("pool", pool)

    client.create(Thing.new("a"))
    running = start(setup)
    eventually(lambda: len(order) == 2)
    assert runnable_of(running)["state"] == "running"
    running.stop(grace=0)

    assert order == ["opened", "reconciling", "cut short", "closed"]
    assert "cut short: The manager is stopping" in cluster.reconciles[0]["error"]


def test_a_runnable_that_raises_is_restarted_and_one_that_returns_is_not(start, gate):
    async def flaky(client):
        if not gate.is_set():
            raise SystemExit("no broker")

    running = start(lambda manager: manager.add_runnable("flaky", flaky))
    status = eventually(lambda: runnable_of(running)["restarts"] and runnable_of(running))
    assert status["detail"] == "SystemExit: no broker"

    gate.set()
    eventually(lambda: runnable_of(running)["state"] == "finished")


def test_the_loop_logs_every_error_but_a_write_to_a_socket_that_has_closed(start, caplog, crashes):
    crashes.expect("something else")

    def report(runtime):
        for text in ("unable to perform operation; the handler is closed", "something else"):
            context = {"message": text, "exception": RuntimeError(text), "transport": None}
            asyncio.get_running_loop().call_exception_handler(context)

    start(lambda manager: None).thread.call(report)
    assert "something else" in caplog.text
    assert "the handler is closed" not in caplog.text
