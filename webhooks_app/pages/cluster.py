"""The webhook configurations of each cluster, whoever owns them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from core_app.pages.looks import Problem
from pilothouse.reports.findings import ClusterWebhook, ClusterWebhooks
from pilothouse.reports.text import counted

_MOST_TELLING_FIRST = ("listed", "forbidden", "failing", "unknown")
_FLAGS = {
    "missing-service": ("error", "no Service"),
    "no-endpoints": ("error", "no endpoints"),
    "called-twice": ("warning", "called twice"),
    "unchecked": ("unknown", "unchecked"),
}
_TITLES = {
    "missing-service": "{} calls a Service that does not exist",
    "no-endpoints": "{} calls a Service with no endpoints",
    "called-twice": "{} calls an endpoint twice",
}


@dataclass(frozen=True)
class Flag:
    state: str
    label: str
    message: str


@dataclass(frozen=True)
class Survey:
    """What one manager has seen of its cluster."""

    operator: str
    server: str
    stale: bool
    report: ClusterWebhooks

    @property
    def total(self) -> int:
        return len(self.report["entries"]) + self.report["omitted"]

    @property
    def rows(self) -> list[tuple[ClusterWebhook, list[Flag]]]:
        """The flagged ones first, the worst of them at the top."""
        rows = [(entry, list(_flags(entry))) for entry in self.report["entries"]]
        return sorted(rows, key=lambda row: [not _has(row[1], s) for s in ("error", "warning")])


def _flags(entry: ClusterWebhook) -> Iterator[Flag]:
    for flag in entry["flags"]:
        yield Flag(*_FLAGS.get(flag["code"], ("warning", flag["code"])), flag["message"])


def _has(flags: Iterable[Flag], state: str) -> bool:
    return any(flag.state == state for flag in flags)


def surveys(fleet: Fleet) -> list[Survey]:
    """One for each cluster, however many operators run there."""
    found = [
        Survey(
            status.manager.operator.name,
            status.snapshot["cluster"]["server"],
            status.state != "live",
            status.snapshot["cluster_webhooks"],
        )
        for status in fleet.managers
        if status.snapshot and status is fleet.main_manager(status.manager.operator_id)
    ]
    found.sort(key=lambda one: (_MOST_TELLING_FIRST.index(one.report["state"]), one.stale))
    by_cluster: dict[object, Survey] = {}
    for survey in found:
        # From inside, many clusters have the same address, so their entries tell them apart.
        entries = tuple((e["configuration"], e["name"]) for e in survey.report["entries"])
        by_cluster.setdefault((survey.server, survey.report["state"], entries), survey)
    return list(by_cluster.values())


def flagged_entries(found: Iterable[Survey]) -> Iterator[Problem]:
    """One problem for each configuration and fault, however many of its entries have it."""
    for survey in found:
        messages: dict[tuple[str, str], list[str]] = {}
        for entry in survey.report["entries"]:
            by_code: dict[str, str] = {flag["code"]: flag["message"] for flag in entry["flags"]}
            for code, message in by_code.items():
                if code in _TITLES:
                    messages.setdefault((entry["configuration"], code), []).append(message)
        for (configuration, code), (first, *rest) in messages.items():
            yield Problem(
                _FLAGS[code][0],
                _TITLES[code].format(f"The webhook configuration {configuration}"),
                first + (f" Likewise for {counted(len(rest), 'more webhook')}." if rest else ""),
                f"{reverse('webhooks')}#cluster",
            )
