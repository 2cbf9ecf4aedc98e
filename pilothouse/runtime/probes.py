"""Serves the manager's /healthz, /readyz and /metrics. They need no sign-in and no database."""

import asyncio
import inspect
import socket
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from prometheus_client import CollectorRegistry

from pilothouse.reports.metrics import CONTENT_TYPE
from pilothouse.runtime.exposition import Exposition

ProbeCheck = Callable[[], bool | Awaitable[bool]]
Checks = Sequence[tuple[str, ProbeCheck]]  # Several checks may share a name.


class ProbeServer:
    def __init__(self, healthy: Checks, ready: Checks, metrics: CollectorRegistry) -> None:
        self._checks = {"healthz": healthy, "readyz": ready}
        self._metrics = Exposition(metrics)
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None), shutdown_timeout=1
        )

    async def start(self, listener: socket.socket) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        probe, _, only = request.path.strip("/").partition("/")
        if probe == "metrics":
            headers = {"Content-Type": CONTENT_TYPE}
            return web.Response(body=await self._metrics.page(), headers=headers)
        checks = self._checks.get(probe)
        if checks is None or (only and only not in dict(checks)):
            return web.Response(status=404, text="Try /healthz, /readyz or /metrics.\n")

        excluded = request.query.getall("exclude", [])
        asked = [each for each in checks if only in ("", each[0]) and each[0] not in excluded]
        answers = await asyncio.gather(*(_ask(check) for _, check in asked))
        failed = {name for (name, _), answer in zip(asked, answers, strict=True) if not answer}
        results = {name: name not in failed for name in sorted(dict(asked))}
        passed = all(results.values())
        if passed and "verbose" not in request.query:
            return web.Response(text="ok")
        lines = [f"[+]{name} ok" if ok else f"[-]{name} failed" for name, ok in results.items()]
        lines.append(f"{probe} check {'passed' if passed else 'failed'}\n")
        return web.Response(status=200 if passed else 500, text="\n".join(lines))


async def _ask(check: ProbeCheck) -> bool:
    return await answer if inspect.isawaitable(answer := check()) else answer
