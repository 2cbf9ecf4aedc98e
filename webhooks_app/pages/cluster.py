"""The webhook configurations of each cluster, whoever owns them."""

from collections.abc import Iterable, Iterator, Sequence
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
    "unchecked": ("unknown", "not checked"),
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
    cluster: str = ""  # its name, if there are several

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
        state, label = _FLAGS.get(flag["code"], ("warning", flag["code"]))
        refuses_nothing = state == "error" and entry["failure_policy"] == "Ignore"
        yield Flag("warning" if refuses_nothing else state, label, flag["message"])


def _has(flags: Iterable[Flag], state: str) -> bool:
    return any(flag.state == state for flag in flags)


def surveys(fleet: Fleet) -> list[Survey]:
    """One for each cluster, however many operators run there."""
    found = [
        Survey(
            str(status.manager.operator),
            status.snapshot["cluster"]["server"],
            status.state != "live",
            status.snapshot["cluster_webhooks"],
            status.manager.cluster_label,
        )
        for status in fleet.managers
        if status.snapshot and status is fleet.main_manager(status.manager.operator_id)
    ]
    found.sort(key=lambda one: (_MOST_TELLING_FIRST.index(one.report["state"]), one.stale))
    by_cluster: dict[object, Survey] = {}
    for survey in found:
        # From inside, many clusters have the same address, so their entries tell them apart.
        entries = tuple((e["configuration"], e["name"]) for e in survey.report["entries"])
        by_cluster.setdefault(
            (survey.cluster or survey.server, survey.report["state"], entries), survey
        )
    return list(by_cluster.values())


def unchecked(found: Sequence[Survey]) -> str:
    """A sentence for the verdict, if there are webhooks of which nothing is known."""
    if any(survey.report["state"] in ("forbidden", "failing") for survey in found):
        return "The cluster's webhooks are not checked."
    flags = (flag for each in found for entry in each.report["entries"] for flag in entry["flags"])
    count = sum(flag["code"] == "unchecked" for flag in flags)
    count += sum(survey.report["omitted"] for survey in found)
    return (
        f"{counted(count, 'webhook')} {'is' if count == 1 else 'are'} not checked." if count else ""
    )


def flagged_entries(found: Iterable[Survey]) -> Iterator[Problem]:
    """One problem for each configuration and fault, however many of its entries have it."""
    for survey in found:
        alike: dict[tuple[str, str], list[Flag]] = {}
        for entry in survey.report["entries"]:
            codes: list[str] = [flag["code"] for flag in entry["flags"]]
            for code, flag in dict(zip(codes, _flags(entry), strict=True)).items():
                if code in _TITLES:
                    alike.setdefault((entry["configuration"], code), []).append(flag)
        for (configuration, code), flags in alike.items():
            first, *rest = sorted(flags, key=lambda flag: flag.state != "error")
            more = f" Likewise for {counted(len(rest), 'more webhook')}." if rest else ""
            yield Problem(
                first.state,
                _TITLES[code].format(f"The webhook configuration {configuration}")
                + (survey.cluster and f" on {survey.cluster}"),
                first.message + more,
                f"{reverse('webhooks')}#cluster",
            )
