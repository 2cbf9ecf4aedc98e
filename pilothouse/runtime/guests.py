"""What a manager runs besides its own controllers: kopf, observed kinds and scraped operators."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from pilothouse.controller.controller import Controller
from pilothouse.controller.observer import Observer
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.observe.kinds import ObservedKind
from pilothouse.observe.scraper import Scraper
from pilothouse.registry.registry import Registry
from pilothouse.reports.records import Sink
from pilothouse.reports.snapshot import Snapshot
from pilothouse.runtime.options import Options

if TYPE_CHECKING:
    from pilothouse.kopf.engine import Engine


class Guests:
    def __init__(
        self,
        registry: Registry,
        options: Options,
        context: DiagnosisContext,
        observer: Observer,
        sink: Sink,
        is_leader: Callable[[], bool],
        add: Callable[[Controller], None],
    ) -> None:
        self._observed = [ObservedKind(each, context, sink, is_leader) for each in options.observed]
        api = context.connection.api
        self.scrapers = [Scraper(each, is_leader, api) for each in options.scraped]
        self._kopf: Engine | None = None
        if registry.kopf:
            # Not at the top: kopf may not be installed.
            from pilothouse.kopf import admission, catalogue, engine

            names = [each.name for each in registry.controllers]
            self._kopf = engine.Engine(
                catalogue.Catalogue(
                    registry.kopf.registry, context, sink, is_leader, observer, names, add
                ),
                admission.Serving(
                    options.webhook_listen,
                    options.webhook_url,
                    options.cert_dir,
                    options.client_ca,
                    installs=options.install_webhooks or bool(options.webhook_url),
                    is_taken=bool(registry.serves_webhooks and options.webhook_listen.port),
                    cluster=options.cluster,
                ),
                registry.kopf.self_started,
            )

    @property
    def is_ready(self) -> bool:
        return self._kopf is None or self._kopf.catalogue.is_resolved

    @property
    def health_checks(self) -> dict[str, Callable[[], bool]]:
        kopf = self._kopf
        return {"kopf": lambda: kopf.is_responsive} if kopf else {}

    async def run(self) -> None:
        """The part that needs the cluster."""
        work = [each.start() for each in self._observed]
        await asyncio.gather(*work, *([self._kopf.run()] if self._kopf else []))

    async def stop(self, stop_by: Callable[[], float]) -> None:
        if self._kopf:
            await self._kopf.stop(stop_by)

    def add_to(self, snapshot: Snapshot) -> Snapshot:
        snapshot["observed"] = [each.status() for each in self._observed]
        snapshot["scrapes"] = [each.status for each in self.scrapers if snapshot["leader"]]
        if self._kopf:
            snapshot["controllers"] += self._kopf.catalogue.controllers()
            snapshot["webhooks"] = [*snapshot["webhooks"], *self._kopf.catalogue.webhooks()]
            snapshot["registry_pending"] = not self.is_ready
        return snapshot
