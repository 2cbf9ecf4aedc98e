"""Give each operator that a manager scrapes its rows, so that it is listed like any other."""

import hashlib
from typing import cast

import orjson
from django.utils import timezone

from controllers_app.fleet.registration import retire
from controllers_app.ingest.registry import sync_controllers
from controllers_app.models import Operator
from pilothouse.reports.scrapes import ScrapeStatus
from pilothouse.reports.snapshot import ControllerInfo, Snapshot, WebhookInfo
from webhooks_app.ingest import sync_webhooks


def sync_scraped(scraper: Operator, snapshot: Snapshot) -> None:
    """Their figures stay in the snapshot. Call it in a transaction."""
    if not snapshot["leader"]:
        return
    scrapes = {each["name"]: each for each in snapshot["scrapes"]}
    for dropped in scraper.scraped.filter(retired_at=None).exclude(name__in=scrapes):
        retire(dropped)
    for name, scrape in scrapes.items():
        named = Operator.objects.filter(name=name)
        here = named.filter(cluster=scraper.cluster).first() or named.filter(cluster=None).first()
        operator = (
            here
            or Operator.objects.get_or_create(
                {"scraped_by": scraper, "revision": _revision_of(name)},
                name=name,
                cluster=scraper.cluster,
            )[0]
        )
        if operator.scraped_by_id or operator.retired_at:
            _sync(operator, scraper, scrape)


def _revision_of(name: str) -> int:
    """A manager may take the row over, and all rows of one name have one revision."""
    return max((row.revision for row in Operator.lock_all(name)), default=0)


def _sync(operator: Operator, scraper: Operator, scrape: ScrapeStatus) -> None:
    is_known = operator.scraped_by_id == scraper.pk and operator.registry_digest
    if scrape["state"] != "running" and is_known:
        return  # its controllers stay, and are shown as offline
    # Until its page has been read, one row under its own name carries the reason.
    names = [each["name"] for each in scrape["controllers"]] or [scrape["name"]] * (
        scrape["state"] != "running"
    )
    workers = {each["name"]: each["workers"] or 0 for each in scrape["controllers"]}
    paths = [each["name"] for each in scrape["webhooks"]]
    digest = hashlib.sha256(orjson.dumps([names, workers, paths])).hexdigest()
    if is_known and digest == operator.registry_digest:
        return
    Operator.objects.filter(pk=operator.pk).update(
        cluster=scraper.cluster,
        scraped_by=scraper,
        retired_at=None,
        registry_digest=digest,
        registry_at=timezone.now(),
    )
    sync_controllers(operator, [_controller(name, workers.get(name, 0)) for name in names])
    # Metrics do not tell whether a path mutates or validates.
    sync_webhooks(
        operator, [cast(WebhookInfo, {"path": each, "type": "", "handlers": []}) for each in paths]
    )


def _controller(name: str, workers: int) -> ControllerInfo:
    return {
        "key": name,
        "name": name,
        "api_version": "",
        "kind": "",
        "source": "",
        "handler": "",
        "watches": [],
        "workers": min(workers, 2**31 - 1),
        "timeout": None,
        "period": None,
        "state": "offline",
        "detail": "",
        "when": "",
        "mappers": [],
        "where": "",
        "handlers": [],
    }
