"""Starts one kopf operator on the calling event loop, with its work recorded and pausable."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any

from pilothouse.client import http_libraries
from pilothouse.kopf import internals, writes
from pilothouse.kopf.admission import host_webhooks
from pilothouse.kopf.calls import HandlerWrappers
from pilothouse.kopf.events import EventWrappers
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.login import LoginCheck
from pilothouse.kopf.loop_bridge import LoopBridge, bridge_to
from pilothouse.kopf.outages import DiscoveryWrappers
from pilothouse.kopf.peering import Peering
from pilothouse.kopf.posts import PostWrappers
from pilothouse.kopf.run import current_kopf_run
from pilothouse.kopf.watches import WatchWrappers
from pilothouse.kopf.webhook_server import WebhookOptions


async def spawn_tasks(
    kinds: KopfKinds, manager: LoopBridge, webhooks: WebhookOptions, arguments: dict[str, Any]
) -> list[asyncio.Task[Any]]:
    """Call `kopf.spawn_tasks(**arguments)`, and return the tasks to give to `kopf.run_tasks`."""
    context, loop = kinds.context, asyncio.get_running_loop()
    kopf = bridge_to(loop)
    insights = arguments.get("insights") or internals.Insights()
    identity = arguments.get("identity") or internals.own_identity(manual=False)
    settings = kinds.settings = arguments.get("settings") or internals.OperatorSettings()
    peering = Peering(settings, identity, partial(manager.call_soon, kinds.yield_to_peer))
    watches = WatchWrappers(kinds, peering, manager, kopf)
    posts = PostWrappers(watches.controller_of, manager, kopf)
    discovery = DiscoveryWrappers(kinds)
    logins = LoginCheck(context.connection.api.config)
    calls = HandlerWrappers(logins, kinds)
    internals.wrap_with(watches, EventWrappers(), calls, posts, discovery)
    http_libraries.current_interceptor.set(partial(writes.intercept, manager))
    _keep_runs_in_threads(loop)
    logging.getLogger("kopf._core.reactor.running").addFilter(_hide_signal_warning)

    own = {
        "registry": kinds.registry,
        "insights": insights,
        "identity": identity,
        "settings": settings,
    }
    own["ready_flag"] = host_webhooks(kinds, manager, webhooks, arguments | own)
    tasks: list[asyncio.Task[Any]] = await internals.spawn_tasks(**arguments | own)
    # These tasks are started after kopf's, so that they inherit kopf's credentials.
    tasks += map(
        asyncio.create_task,
        [
            _report_kinds(insights, kinds, manager, kopf),
            peering.keep_reporting(),
            logins.stop_at_a_refusal(),
            posts.keep_held_posts(),
            discovery.retry_discovery(insights),
        ],
    )
    return tasks


def _keep_runs_in_threads(loop: asyncio.AbstractEventLoop) -> None:
    """Make `run_in_executor` pass the current run to its thread, so that writes are recorded."""
    run_in_executor = loop.run_in_executor

    def with_run(executor: Executor | None, func: Callable[..., Any], *args: Any) -> Any:
        is_thread = executor is None or isinstance(executor, ThreadPoolExecutor)
        if is_thread and current_kopf_run.get():
            return run_in_executor(executor, copy_context().run, partial(func, *args))
        return run_in_executor(executor, func, *args)

    vars(loop)["run_in_executor"] = with_run


async def _report_kinds(
    insights: Any, kinds: KopfKinds, manager: LoopBridge, kopf: LoopBridge
) -> None:
    """Tell the manager which resources match the handlers, whenever kopf's discovery changes."""
    await insights.ready_resources.wait()
    while True:
        known = set(insights.watched_resources), set(insights.webhook_resources)
        await manager.call(kopf, partial(kinds.resolve, *map(list, known)))
        async with insights.revised:
            while known == (insights.watched_resources, insights.webhook_resources):
                await insights.revised.wait()


def _hide_signal_warning(record: logging.LogRecord) -> bool:
    """Drop kopf's warning that it cannot handle signals, because the manager handles them."""
    return not str(record.msg).startswith("OS signals are ignored")
