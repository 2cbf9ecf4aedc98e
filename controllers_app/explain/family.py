"""What history knows of an object's children, and of the runs that have touched a child."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from controllers_app.explain.targets import Target, target_of
from controllers_app.models import Controller, Reconcile, RelatedObject
from core_app.cluster_filter import filter_by_cluster
from pilothouse.reports.explanations import MAX_LISTED

_OWNERS = 10
_RUNS_READ = 1500  # in all, since only a run's own record says what it touched
_RUNS_KEPT = 300


class Child(NamedTuple):
    target: Target
    is_owned: bool  # a manager has just seen its owner reference
    written_at: datetime | None = None
    is_deleted: bool = False


def children_of(owner: Target, owned: Sequence[Target], cluster: str) -> list[Child]:
    """Those that it owns right now, and whatever else its runs have written."""
    links = RelatedObject.objects.filter(
        controller__in=filter_by_cluster(Controller.objects.filter(owner.of.rows), cluster),
        owner_namespace=owner.namespace,
        owner_name=owner.name,
        written_at__isnull=False,
    )
    found = {each: Child(each, True) for each in owned}
    for link in reversed(links[:MAX_LISTED]):
        child = target_of(link.api_version, link.kind, link.namespace, link.name)
        found[child] = Child(
            child, child in owned, link.written_at, link.is_deleted and child not in owned
        )
    return sorted(found.values(), key=lambda each: (each.is_deleted, str(each.target)))


def runs_touching(child: Target, links: Sequence[RelatedObject]) -> list[int]:
    """The ids of other objects' latest runs that wrote it, or that its changes caused."""
    links = sorted(links, key=lambda link: link.written_at is None)[:_OWNERS]
    # A busy owner's last write of it may lie far behind the last run that it caused.
    stretches = [(link, at) for link in links for at in {link.seen_at, link.written_at} if at]
    found: set[int] = set()
    for link, until in stretches:
        runs = Reconcile.objects.filter(
            controller=link.controller_id, started_at__lte=until, **link.owner
        )
        columns = runs.values_list("pk", "triggers", "writes")
        touching = [
            pk
            for pk, triggers, writes in columns[: _RUNS_READ // len(stretches)]
            if any(is_about(w, child) and w["changed"] is not False for w in writes)
            or any(is_about(each, child) and not each["own_write"] for each in triggers)
        ]
        found.update(touching[: _RUNS_KEPT // len(stretches)])
    return list(found)


def is_about(item: dict[str, Any], child: Target) -> bool:
    return (item["name"], item["namespace"], item["kind"]) == (
        child.name,
        child.namespace,
        child.kind,
    )
