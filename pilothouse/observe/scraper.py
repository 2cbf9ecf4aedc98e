"""Implements `--scrape`, by reading one operator's metrics page at an interval."""

import asyncio
import logging
import time
from collections.abc import Callable

from pilothouse.controller.protocol import Controller
from pilothouse.kube.api import Api
from pilothouse.observe.figures import RunningTotals
from pilothouse.observe.page import Unreadable, fetch
from pilothouse.observe.series import Page, Reading, read_page
from pilothouse.observe.targets import ScrapeTarget
from pilothouse.observe.tokens import TokenSource
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.scrapes import ScrapeStatus
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.text import clip

log = logging.getLogger("pilothouse.scrape")

_JITTER = 2  # A process may misreport its own start time by this many seconds.


class Scraper(Controller):
    """Scrapes one target while this manager leads. It uses the cluster only to get a token."""

    def __init__(
        self,
        target: ScrapeTarget,
        is_leader: Callable[[], bool],
        api: Api,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.name = f"--scrape {target.name}"
        self._target, self._is_leader, self._clock = target, is_leader, clock
        self._tokens = TokenSource(target, api)
        self._controllers: dict[str, RunningTotals] = {}
        self._webhooks: dict[str, RunningTotals] = {}
        self._process_started_at: float | None = None
        self.status = self._unread()

    def _unread(self) -> ScrapeStatus:
        target = self._target
        return {
            "name": target.name,
            "url": target.shown_url,
            "state": "starting",
            "detail": f"{target.shown_url} has not been read yet.",
            "read_at": None,
            "restarts": 0,
            "restarted_at": None,
            "controllers": [],
            "webhooks": [],
        }

    async def start(self) -> None:
        while True:
            if self._is_leader():
                await self.scrape()
            elif self.status["state"] == "running":
                self.status = self._unread()
            await asyncio.sleep(self._target.every)

    def add_status(self, snapshot: Snapshot) -> None:
        if snapshot["leader"]:
            snapshot["scrapes"].append(self.status)

    async def scrape(self) -> None:
        try:
            raw = await fetch(self._target, await self._tokens.get())
            self._add_page(await asyncio.to_thread(read_page, raw))
        except Unreadable as error:
            self._fail(str(error))
        except Exception as error:
            crash_log.exception("Scraping %s failed", self._target.name)
            self._fail(f"Reading it raised {type(error).__name__}.")

    def _fail(self, reason: str) -> None:
        detail = clip(f"Cannot read {self._target.shown_url}. {reason}")
        if detail != self.status["detail"]:
            log.warning("%s: %s", self._target.name, detail)
        self.status = self.status | {
            "state": "offline",
            "detail": detail,
            "controllers": [],
            "webhooks": [],
        }

    def _add_page(self, page: Page) -> None:
        status, now = self.status, self._clock()
        if self._has_restarted(page):
            status = status | {"restarts": status["restarts"] + 1, "restarted_at": time.time()}
            for totals in (*self._controllers.values(), *self._webhooks.values()):
                totals.restart()
        self._process_started_at = page.started_at
        self._controllers = _with_readings(self._controllers, page.controllers, now)
        self._webhooks = _with_readings(self._webhooks, page.webhooks, now)
        self.status = status | {
            "state": "running",
            "detail": "",
            "read_at": time.time(),
            "controllers": [each.figures() for each in self._controllers.values()],
            "webhooks": [each.figures() for each in self._webhooks.values()],
        }

    def _has_restarted(self, page: Page) -> bool:
        before = self._process_started_at
        if before and page.started_at and abs(page.started_at - before) > _JITTER:
            return True
        pairs = (self._controllers, page.controllers), (self._webhooks, page.webhooks)
        return any(
            name in totals and totals[name].has_reset(reading)
            for totals, readings in pairs
            for name, reading in readings.items()
        )


def _with_readings(
    totals: dict[str, RunningTotals], readings: dict[str, Reading], now: float
) -> dict[str, RunningTotals]:
    kept = {name: totals.get(name) or RunningTotals(name) for name in readings}
    for name, reading in readings.items():
        kept[name].add(reading, now)
    return kept
