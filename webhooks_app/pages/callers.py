"""Matches each served path with the cluster's webhook entries that call it.

The Webhooks page shows those entries with the path, and not again among the other webhooks.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from controllers_app.fleet.status import Fleet
from pilothouse.reports.findings import ClusterWebhook
from webhooks_app.models import Webhook
from webhooks_app.pages.cluster_webhooks import Flag, WebhookListing

Entry: TypeAlias = tuple[ClusterWebhook, list[Flag]]

# An endpoint is a URL, or a Service and a path. The last segment may name a part of the path.
_ENDPOINT = re.compile(r"(?:\w+://)?[^/]*(?P<path>.*?)(?:/part\.\d+)?", re.DOTALL)


def callers_of(webhook: Webhook, fleet: Fleet) -> list[Entry]:
    """Return the entries of the cluster's webhook configurations that call this path."""
    manager = fleet.main_manager(webhook.operator_id)
    if not manager or not manager.snapshot:
        return []
    report = manager.snapshot["cluster_webhooks"]
    calling = [
        entry
        for entry in report["entries"]
        if entry["ours"] and entry["type"] == webhook.type and _calls(entry, webhook.path)
    ]
    return WebhookListing("", "", False, {**report, "entries": calling}).rows


def without_callers(
    listings: Sequence[WebhookListing], served: Sequence[tuple[Webhook, Sequence[Entry]]]
) -> list[WebhookListing]:
    """Return the listings without the entries that are shown with a served path."""
    shown = {
        (webhook.cluster_label, *_key(entry)) for webhook, callers in served for entry, _ in callers
    }

    def rest(listing: WebhookListing) -> WebhookListing:
        entries = listing.report["entries"]
        others = [entry for entry in entries if (listing.cluster, *_key(entry)) not in shown]
        return replace(listing, report={**listing.report, "entries": others})

    return [rest(listing) for listing in listings]


def _calls(entry: ClusterWebhook, path: str) -> bool:
    if "path" in entry:
        return entry["path"] == path
    match = _ENDPOINT.fullmatch(entry["endpoint"])
    return match is not None and match["path"].rstrip("/") == path.rstrip("/")


def _key(entry: ClusterWebhook) -> tuple[str, ...]:
    return entry["type"], entry["configuration"], entry["name"], entry["endpoint"]
