"""The rows of the cards on a deploy's page: what it wrote, and its objects by health."""

from datetime import timedelta
from typing import NamedTuple

from controllers_app.fleet.change_wording import describe_group
from controllers_app.fleet.deploy_writes import Entry, Written, WrittenGroup
from controllers_app.models import Deploy
from core_app.pages.serving import search_link
from core_app.search.query import Query
from core_app.times import from_epoch, iso_second
from pilothouse.reports.changes import is_disruptive
from pilothouse.reports.health import WORST_FIRST, Health


class GroupRow(NamedTuple):
    group: WrittenGroup
    headline: str  # It leaves out the paths, which the row lists.
    is_disruptive: bool
    runs_url: str
    examples: list[tuple[str, str]]  # Each object's key, and the URL of the runs that changed it.
    more: int  # The number of objects beyond the examples.


class HealthRow(NamedTuple):
    health: Health
    before: int | None  # None if it is unknown.
    after: int | None

    @property
    def is_worse(self) -> bool:
        if self.before is None or self.after is None:
            return False
        return self.health == "degraded" and self.after > self.before


def group_rows(deploy: Deploy, written: Written) -> list[GroupRow]:
    return [_group_row(deploy, entry) for entry in written.summary["entries"]]


def _group_row(deploy: Deploy, entry: Entry) -> GroupRow:
    group, runs = entry["group"], _runs_query(deploy, entry)
    examples = [
        (example, search_link("history", str(runs.with_term("name", owner))))
        for example, owner in zip(group["examples"], entry["owners"], strict=True)
    ]
    without_paths: WrittenGroup = {**group, "paths": [], "paths_vary": False}
    return GroupRow(
        group,
        describe_group(without_paths),
        is_disruptive(group),
        search_link("history", str(runs)),
        examples,
        group["count"] - len(examples),
    )


def _runs_query(deploy: Deploy, entry: Entry) -> Query:
    group = entry["group"]
    until = from_epoch(entry["last_at"]) + timedelta(seconds=1)
    terms = {
        "controller": f"{deploy.operator}/{group['controller']}",
        "cluster": deploy.cluster_label,  # This overrides the cluster that the user has picked.
        "verb": group["verb"],
        "wrote": group["kind"],
        "since": iso_second(from_epoch(entry["first_at"])),
        "until": iso_second(until),
    }
    return Query({name: (value,) for name, value in terms.items() if value})


def health_rows(written: Written) -> list[HealthRow]:
    """Return a row for each health that some object had, or none if nothing is known."""
    before, after = written.health_before, written.health_after
    if before is None and after is None:
        return []
    rows = (
        HealthRow(each, before[each] if before else None, after[each] if after else None)
        for each in WORST_FIRST
    )
    return [row for row in rows if row.before or row.after or row.health == "healthy"]
