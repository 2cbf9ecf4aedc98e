"""Presents all the admission webhooks in each cluster, whoever owns them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from controllers_app.fleet.status import Fleet
from core_app import scoping
from pilothouse.reports.findings import ClusterWebhook, ClusterWebhooks
from pilothouse.reports.text import counted

_STATE_PREFERENCE = ("listed", "forbidden", "failing", "unknown")
_FLAGS = {
    "missing-service": ("error", "no Service"),
    "no-endpoints": ("error", "no endpoints"),
    "called-twice": ("warning", "called twice"),
    "unchecked": ("unknown", "not checked"),
}


@dataclass(frozen=True)
class Flag:
    code: str
    state: str
    label: str
    message: str


@dataclass(frozen=True)
class WebhookListing:
    """The webhooks that one manager has listed in its cluster."""

    operator: str
    server: str
    stale: bool
    report: ClusterWebhooks
    cluster: str = ""  # The cluster's name, if there are several clusters.

    @property
    def total(self) -> int:
        return len(self.report["entries"]) + self.report["omitted"]

    @property
    def rows(self) -> list[tuple[ClusterWebhook, list[Flag]]]:
        """Each entry with its flags. Errors come first, and then warnings."""
        rows = [(entry, list(flags_of(entry))) for entry in self.report["entries"]]
        return sorted(rows, key=lambda row: [not _has(row[1], s) for s in ("error", "warning")])


def flags_of(entry: ClusterWebhook) -> Iterator[Flag]:
    for flag in entry["flags"]:
        state, label = _FLAGS.get(flag["code"], ("warning", flag["code"]))
        refuses_nothing = state == "error" and entry["failure_policy"] == "Ignore"
        yield Flag(flag["code"], "warning" if refuses_nothing else state, label, flag["message"])


def _has(flags: Iterable[Flag], state: str) -> bool:
    return any(flag.state == state for flag in flags)


def webhook_listings(fleet: Fleet) -> list[WebhookListing]:
    """Return one listing for each cluster, however many operators run there."""
    found = [
        WebhookListing(
            str(status.manager.operator),
            status.snapshot["cluster"]["server"],
            status.state != "live",
            status.snapshot["cluster_webhooks"],
            status.manager.cluster_label,
        )
        for status in fleet.managers
        if status.snapshot and status is fleet.main_manager(status.manager.operator_id)
    ]
    found.sort(key=lambda one: (_STATE_PREFERENCE.index(one.report["state"]), one.stale))
    by_cluster: dict[object, WebhookListing] = {}
    for listing in found:
        # Seen from a Pod, many clusters have the same address. Their entries tell them apart.
        entries = tuple((e["configuration"], e["name"]) for e in listing.report["entries"])
        by_cluster.setdefault(
            (listing.cluster or listing.server, listing.report["state"], entries), listing
        )
    return list(by_cluster.values())


def unchecked(found: Sequence[WebhookListing]) -> str:
    """Return a sentence for the verdict if some webhooks could not be checked, or else ""."""
    if any(listing.report["state"] in ("forbidden", "failing") for listing in found):
        return "The cluster's webhooks are not checked."
    flags = (flag for each in found for entry in each.report["entries"] for flag in entry["flags"])
    count = sum(flag["code"] == "unchecked" for flag in flags)
    count += sum(listing.report["omitted"] for listing in found)
    return (
        f"{counted(count, 'webhook')} {'is' if count == 1 else 'are'} not checked." if count else ""
    )


def is_inspecting(fleet: Fleet, listings: Sequence[WebhookListing]) -> bool:
    """Whether the managers run no operator, and only check the cluster's webhooks."""
    if not listings or scoping.allowed_operators().is_limited:
        return False
    parts = "controllers", "webhooks", "runnables", "observed", "scrapes"
    return not any(s.snapshot.get(part) for s in fleet.managers if s.snapshot for part in parts)
