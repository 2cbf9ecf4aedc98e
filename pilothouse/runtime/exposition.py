"""Renders /metrics: the manager's metrics, and those in prometheus_client's default registry."""

import asyncio
import logging
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread

from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.core import Metric

from pilothouse.handlers.tracebacks import user_traceback

log = logging.getLogger("pilothouse")

TIMEOUT = 5  # The seconds that the operator's collectors may take.


class Exposition:
    """Our metrics are served even if an operator's collector raises, hangs or reuses a name."""

    def __init__(self, own: CollectorRegistry) -> None:
        self._own = own
        self._collecting: Future[list[Metric]] | None = None
        self._problem = ""

    async def page(self) -> bytes:
        if self._collecting is None or self._collecting.done():
            self._collecting = Future()
            self._collecting.set_running_or_notify_cancel()
            Thread(target=self._collect, args=[self._collecting], daemon=True).start()
        theirs = []
        with suppress(TimeoutError):
            theirs = await asyncio.wait_for(asyncio.wrap_future(self._collecting), TIMEOUT)
        families = {each.name: each for each in (*theirs, *self._own.collect())}
        return generate_latest(_Collected(families.values()))

    def _collect(self, result: Future[list[Metric]]) -> None:
        found: list[Metric] = []
        problem = ""
        try:
            for family in REGISTRY.collect():
                generate_latest(_Collected([family]))  # This raises if a value is not a number.
                found.append(family)
        except BaseException as error:
            problem = user_traceback(error).rstrip()
        if problem and problem != self._problem:
            log.error("Some of the operator's own metrics are left out:\n%s", problem)
        self._problem = problem
        result.set_result(found)


class _Collected:
    def __init__(self, families: Iterable[Metric]) -> None:
        self._families = families

    def collect(self) -> Iterable[Metric]:
        return self._families
