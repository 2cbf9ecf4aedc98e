"""Works out what a deploy wrote without being asked, from the changes of its starts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, TypedDict

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery

from controllers_app.models import Deploy, Start, StartChange
from pilothouse.reports.changes import ChangeGroup, ObjectChange, group_changes, rank_of
from pilothouse.reports.health import Health
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.text import counted, object_key

_NOT_RECORDED = "It ran under an older release of Pilothouse, which did not record what it wrote."


class WrittenGroup(ChangeGroup):
    """Objects of one kind that one controller created, deleted, or changed in the same fields."""

    controller: str


class Entry(TypedDict):
    """A group, with what is needed to find its runs in history."""

    group: WrittenGroup
    owners: list[str]  # For each example, the reconciled object whose run changed it.
    first_at: float
    last_at: float


class Summary(TypedDict):
    """A deploy's grouped changes. `Deploy.summary` keeps a copy."""

    # The stored copy is current while the deploy's starts have this many changes in total.
    change_count: int
    entries: list[Entry]
    caveats: list[str]


class _Row(NamedTuple):
    controller: str
    owner: str
    at: datetime
    has_more_paths: bool
    change: ObjectChange


@dataclass(frozen=True)
class Written:
    """What one deploy wrote, and the health of the operator's objects around it."""

    # The deploy's own start, and the later starts that count as part of it.
    starts: Sequence[Start]
    summary: Summary
    caveats: list[str]  # One sentence for each way in which the groups may be incomplete.
    is_known: bool  # False for a deploy that ran under an older release.

    @property
    def groups(self) -> list[WrittenGroup]:
        return [entry["group"] for entry in self.summary["entries"]]

    @property
    def health_before(self) -> dict[Health, int] | None:
        return self.starts[0].health_before if self.is_known else None

    @property
    def health_after(self) -> dict[Health, int] | None:
        return next((s.health_after for s in reversed(self.starts) if s.health_after), None)


def written_by(deploy: Deploy) -> Written:
    return written_by_each([deploy])[deploy.pk]


def written_by_each(deploys: Sequence[Deploy]) -> dict[int, Written]:
    """Return what each deploy wrote, by its id. This takes at most two queries."""
    covered: dict[int, list[Start]] = defaultdict(list)
    unplaced: dict[int, list[Start]] = defaultdict(list)
    for start, deploy_id in _starts_of(deploys):
        (covered if start.revision else unplaced)[deploy_id].append(start)
    outdated = [each for each in deploys if not _is_current(each.summary, covered[each.pk])]
    rows = _rows_of([start for each in outdated for start in covered[each.pk]])
    fresh = {each.pk: _summarize(covered[each.pk], rows) for each in outdated}
    found = {}
    for deploy in deploys:
        starts, summary = covered[deploy.pk], fresh.get(deploy.pk) or deploy.summary
        is_known = bool(starts) and starts[0].at == deploy.at
        caveats = [*_caveats(starts, unplaced[deploy.pk]), *summary["caveats"]]
        if not is_known:
            caveats.insert(0, _NOT_RECORDED)
        found[deploy.pk] = Written(starts, summary, caveats, is_known)
    return found


def starts_that_matter() -> QuerySet[Start]:
    """Return the starts that began a deploy, or that changed something."""
    own = Deploy.objects.filter(operator=OuterRef("operator"), at=OuterRef("at"))
    return Start.objects.filter(Q(change_count__gt=0) | Exists(own))


def _starts_of(deploys: Sequence[Deploy]) -> Iterator[tuple[Start, int]]:
    """Yield the starts from each deploy up to its operator's next one, with the deploy's id."""
    if not deploys:
        return
    latest = Deploy.objects.filter(operator=OuterRef("operator"), at__lte=OuterRef("at"))
    starts = starts_that_matter().filter(
        operator__in={each.operator_id for each in deploys},
        at__gte=min(each.at for each in deploys),
    )
    with_deploy = starts.annotate(deploy_id=Subquery(latest.values("pk")[:1]))
    for start in with_deploy.filter(deploy_id__in=[each.pk for each in deploys]):
        yield start, start.deploy_id


def _is_current(summary: Summary | None, starts: Sequence[Start]) -> bool:
    return summary is not None and summary["change_count"] == sum(s.change_count for s in starts)


def _rows_of(starts: Sequence[Start]) -> dict[int, list[_Row]]:
    found: dict[int, list[_Row]] = defaultdict(list)
    changes = StartChange.objects.filter(start__in=[each for each in starts if each.change_count])
    columns = "start", "controller__name", "owner", "at", "has_more_paths", *ObjectChange._fields
    for start_id, controller, owner, at, has_more_paths, *fields in changes.values_list(*columns):
        change = ObjectChange(*fields)
        found[start_id].append(_Row(controller, owner, at, has_more_paths, change))
    return found


def _summarize(starts: Sequence[Start], rows_by_start: dict[int, list[_Row]]) -> Summary:
    rows = [row for start in starts for row in rows_by_start[start.pk]]
    by_controller: dict[str, list[_Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda each: (each.at, each.owner)):
        by_controller[row.controller].append(row)
    entries = [entry for name, some in by_controller.items() for entry in _entries(name, some)]
    entries.sort(key=lambda entry: (rank_of(entry["group"]), entry["group"]["controller"]))
    change_count = sum(each.change_count for each in starts)
    caveats = []
    if (pruned := change_count - len(rows)) > 0:
        caveats.append(f"{counted(pruned, 'change')} had to be pruned, to save space.")
    for kind in sorted({row.change.kind for row in rows if _is_collection(row.change)}):
        caveats.append(
            f"A request deleted a whole collection of the kind {kind}. It counts as one object, "
            "since the number that it deleted is unknown."
        )
    if any(row.has_more_paths for row in rows):
        caveats.append(f"Some objects changed in more fields than the {MAX_PATHS} that are listed.")
    return {"change_count": change_count, "entries": entries, "caveats": caveats}


def _is_collection(change: ObjectChange) -> bool:
    return change.verb == "delete" and not change.name


def _entries(controller: str, rows: Sequence[_Row]) -> Iterator[Entry]:
    """Group one controller's changes, which are in order of time."""
    by_kind: dict[tuple[str, str, str], list[_Row]] = defaultdict(list)
    for row in rows:
        by_kind[row.change.verb, row.change.api_version, row.change.kind].append(row)
    for group in group_changes(_once_for_each_object(row.change for row in rows)):
        alike = by_kind[group["verb"], group["api_version"], group["kind"]]
        owners = {object_key(row.change.namespace, row.change.name): row.owner for row in alike}
        yield {
            "group": {**group, "controller": controller},
            "owners": [owners[example] for example in group["examples"]],
            "first_at": alike[0].at.timestamp(),
            "last_at": alike[-1].at.timestamp(),
        }


def _once_for_each_object(changes: Iterable[ObjectChange]) -> Iterator[ObjectChange]:
    """Merge each object's changes into one.

    If the object was created or deleted, only that is kept, and changes to its fields are dropped.
    """
    by_object: dict[tuple[str, ...], list[ObjectChange]] = defaultdict(list)
    for each in changes:
        if each.name:
            by_object[each.api_version, each.kind, each.namespace, each.name].append(each)
        else:
            yield each._replace(paths=tuple(each.paths))
    for alike in by_object.values():
        if whole := {each.verb: each for each in alike if each.verb != "change"}:
            yield from (each._replace(paths=()) for each in whole.values())
        else:
            yield alike[0]._replace(
                paths=tuple(sorted({path for each in alike for path in each.paths})),
                restarts_pods=any(each.restarts_pods for each in alike),
            )


def _caveats(starts: Sequence[Start], unplaced: Sequence[Start]) -> Iterator[str]:
    """Yield a sentence for each way in which the starts' changes may be incomplete.

    `unplaced` holds the later starts that have not reported their revision.
    """
    if unknown := sum(each.unknown_writes for each in starts):
        yield f"The effect of {counted(unknown, 'write')} is unknown."
    if omitted := sum(each.omitted_writes for each in starts):
        yield f"Some runs wrote so much that their records leave out {counted(omitted, 'write')}."
    if any(each.is_full for each in starts):
        yield "It made more changes than are kept for one start, so the counts are too low."
    if any(each.has_gap for each in starts):
        yield "History has a gap in this period, so some runs may be missing."
    if changes := sum(each.change_count for each in unplaced):
        yield (
            f"A later start made {counted(changes, 'change')}, but has not reported its revision. "
            "No deploy lists that start's changes."
        )
