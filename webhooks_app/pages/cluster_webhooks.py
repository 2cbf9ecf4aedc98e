"""Presents all the admission webhooks in each cluster, whoever owns them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from core_app.pages.states import Problem
from pilothouse.reports.findings import ClusterWebhook, ClusterWebhooks
from pilothouse.reports.text import counted

_STATE_PREFERENCE = ("listed", "forbidden", "failing", "unknown")
_FLAGS = {
    "missing-service": ("error", "no Service"),
    "no-endpoints": ("error", "no endpoints"),
    "called-twice": ("warning", "called twice"),
    "unchecked": ("unknown", "not checked"),
}
_TITLES = {
    "missing-service": "{} calls a Service that does not exist",
    "no-endpoints": "{} calls a Service with no endpoints",
    "called-twice": "{} calls an endpoint twice",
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
        rows = [(entry, list(_flags(entry))) for entry in self.report["entries"]]
        return sorted(rows, key=lambda row: [not _has(row[1], s) for s in ("error", "warning")])


def _flags(entry: ClusterWebhook) -> Iterator[Flag]:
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
        # Seen from a pod, many clusters have the same address. Their entries tell them apart.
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


def flagged_entries(found: Iterable[WebhookListing]) -> Iterator[Problem]:
    """Report one problem for each configuration and fault, however many entries have it."""
    for listing in found:
        grouped: dict[tuple[str, str], list[Flag]] = {}
        for entry in listing.report["entries"]:
            for code, flag in {flag.code: flag for flag in _flags(entry)}.items():
                if code in _TITLES:
                    grouped.setdefault((entry["configuration"], code), []).append(flag)
        for (configuration, code), flags in grouped.items():
            first, *rest = sorted(flags, key=lambda flag: flag.state != "error")
            more = f" The same applies to {counted(len(rest), 'more webhook')}." if rest else ""
            yield Problem(
                first.state,
                _TITLES[code].format(f"The webhook configuration {configuration}")
                + (listing.cluster and f" on {listing.cluster}"),
                first.message + more,
                f"{reverse('webhooks')}#cluster",
            )
