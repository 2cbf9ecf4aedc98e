"""Finds an object's children in history, and the runs of other objects that touched it."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from controllers_app.explain.targets import Target, make_target
from controllers_app.models import Controller, Reconcile, RelatedObject
from core_app.cluster_filter import filter_by_cluster
from pilothouse.reports.explanations import MAX_LISTED
from pilothouse.reports.health import WORST_FIRST, ChildHealth

_MAX_OWNERS = 10
# No index says which objects a run touched, so each run's record has to be read.
_MAX_RUNS_READ = 1500
_MAX_RUNS_KEPT = 300


class Child(NamedTuple):
    target: Target
    is_owned: bool  # Whether a manager sees its owner reference right now.
    written_at: datetime | None = None
    is_deleted: bool = False
    judged: ChildHealth | None = None  # None if no manager has judged it.

    @property
    def notes(self) -> list[str]:
        """The short facts to show under its name."""
        holds = {
            # A judged child shows this in its health.
            "deleted": self.is_deleted and not self.judged,
            "owned": self.is_owned,
            "not watched": self.judged and not self.judged["is_watched"],
        }
        return [note for note, is_true in holds.items() if is_true]

    @property
    def rank(self) -> tuple[int, str]:
        """The key that sorts the worst child first, and deleted children last."""
        if self.judged:  # A child that should exist, and is gone, is as bad as a degraded one.
            return WORST_FIRST.index(self.judged["health"] or "degraded"), str(self.target)
        return len(WORST_FIRST) + self.is_deleted, str(self.target)


def children_of(
    owner: Target, owned: Sequence[Target], judged: Sequence[ChildHealth], cluster: str
) -> list[Child]:
    """Return the owner's children and any other objects that its runs wrote, the worst first."""
    links = RelatedObject.objects.filter(
        controller__in=filter_by_cluster(
            Controller.objects.filter(owner.known_kind.condition), cluster
        ),
        owner_namespace=owner.namespace,
        owner_name=owner.name,
        written_at__isnull=False,
    )
    found = {each: Child(each, True) for each in owned}
    for link in reversed(links[:MAX_LISTED]):
        child = make_target(link.api_version, link.kind, link.namespace, link.name)
        found[child] = Child(
            child, child in owned, link.written_at, link.is_deleted and child not in owned
        )
    for each in judged:
        child = make_target(each["api_version"], each["kind"], each["namespace"], each["name"])
        known = found.get(child, Child(child, False))
        found[child] = known._replace(judged=each, is_deleted=each["health"] is None)
    return sorted(found.values(), key=lambda each: each.rank)


def runs_touching(child: Target, links: Sequence[RelatedObject]) -> list[int]:
    """Return the ids of other objects' latest runs that wrote the child or were caused by it."""
    links = sorted(links, key=lambda link: link.written_at is None)[:_MAX_OWNERS]
    # A busy owner may have last written the child long before the child last triggered a run. So
    # the runs are read backwards from each of those two times.
    ranges = [(link, at) for link in links for at in {link.seen_at, link.written_at} if at]
    found: set[int] = set()
    for link, until in ranges:
        runs = Reconcile.objects.filter(
            controller=link.controller_id, started_at__lte=until, **link.owner
        )
        columns = runs.values_list("pk", "triggers", "writes")
        touching = [
            pk
            for pk, triggers, writes in columns[: _MAX_RUNS_READ // len(ranges)]
            if any(is_about(w, child) and w["changed"] is not False for w in writes)
            or any(is_about(each, child) and not each["own_write"] for each in triggers)
        ]
        found.update(touching[: _MAX_RUNS_KEPT // len(ranges)])
    return list(found)


def is_about(item: dict[str, Any], child: Target) -> bool:
    """Return whether a run's write or trigger names the child."""
    key = item["kind"], item["namespace"], item["name"]
    return key == (child.kind, child.namespace, child.name)
