"""Calls from another thread keep their order, also with the tasks that they wake."""

import asyncio

import pytest
import uvloop

from pilothouse.kopf.loop_bridge import LoopBridge
from tests.support.things import NoErrors


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_a_woken_task_takes_its_step_before_the_later_calls(new_loop):
    order = []

    async def record(answer):
        order.append(await answer)

    async def main():
        loop = asyncio.get_running_loop()
        bridge, answer, done = LoopBridge(loop), loop.create_future(), asyncio.Event()
        task = asyncio.create_task(record(answer))
        await asyncio.sleep(0)
        bridge.call_soon(answer.set_result, "the write")
        bridge.let_tasks_run()
        bridge.call_soon(order.append, "the end of the run")
        bridge.call_soon(done.set)
        await asyncio.gather(task, done.wait())

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(main())
    assert order == ["the write", "the end of the run"]


def test_a_caller_that_is_cancelled_as_a_false_exception_arrives_ends_as_cancelled():
    async def main():
        bridge = LoopBridge(asyncio.get_running_loop())

        class Home:
            def call_soon(self, function, *arguments):
                function(*arguments)
                caller.cancel()

        def fail(reply):
            raise NoErrors

        caller = asyncio.create_task(bridge.ask(Home(), fail, undo=print))
        await asyncio.wait([caller])
        return caller.cancelled()

    assert asyncio.run(main())
