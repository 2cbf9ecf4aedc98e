"""Decides which of the registered controllers run, and reports their conflicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pilothouse.cache.scope import Scope
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.watch import Watch, filter_name, mapper_name, watched_scope
from pilothouse.kube.kind import Kind, group_kind
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.registry.repeats import differences, duplicates, group_equal
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Conflict, ControllerInfo, WatchedKind
from pilothouse.reports.wording import listed


@dataclass(frozen=True)
class PlannedController:
    """A registered controller. If it is not allowed to run, `refusal` says why."""

    key: str
    registration: ControllerRegistration
    refusal: str = ""

    def describe(self) -> ControllerInfo:
        r = self.registration
        watches: list[WatchedKind] = [
            watched_kind("kind", r.kind, Scope(r.selector, r.fields)),
            *(watched_kind("owns", *watched_scope(each)) for each in r.owns),
            *(watched_kind("watches", *watched_scope(each)) for each in r.watches),
        ]
        return {
            "key": self.key,
            "name": r.name,
            "api_version": r.kind.api_version,
            "kind": r.kind.kind,
            "source": str(r.source),
            "handler": handler_name(r.reconcile),
            "watches": watches,
            "workers": r.workers,
            "timeout": r.timeout,
            "period": r.period,
            "state": "refused" if self.refusal else "offline",
            "detail": self.refusal,
            "when": filter_name(r.when) if r.when else "",
            "mappers": [_mapper(each) for each in r.watches],
            "where": handler_name(r.where) if r.where else "",
            "handlers": [],
        }


def _mapper(watch: Watch) -> str:
    when = filter_name(watch.when) if watch.when else None
    return " ".join(filter(None, (mapper_name(watch), when, watch.namespace)))


def watched_kind(
    relation: Literal["kind", "owns", "watches"], kind: Kind, scope: Scope
) -> WatchedKind:
    return {
        "relation": relation,
        "api_version": kind.api_version,
        "kind": kind.kind,
        "labels": str(scope.selector),
        "fields": scope.fields,
        "metadata_only": scope.metadata_only,
    }


def plan_controllers(
    registrations: Sequence[ControllerRegistration],
) -> tuple[list[PlannedController], list[Conflict]]:
    planned: list[PlannedController] = []
    conflicts: list[Conflict] = []
    for name, same_name in group_by(registrations, lambda r: r.name).items():
        repeats, *others = group_equal(same_name)
        first = repeats[0]
        planned.append(PlannedController(name, first))
        for number, (other, *_) in enumerate(others, start=2):
            planned.append(PlannedController(f"{name}#{number}", other, _refusal(other, first)))
        conflicts += duplicates("controller", repeats)
        if clashing := [r for r in same_name if r != first and not r.repeats]:
            conflicts.append(_name_clash(first, clashing))
        conflicts += _duplicate_watches(first, [other for other, *_ in others if other.repeats])
    running = [each.registration for each in planned if not each.refusal]
    return planned, [*conflicts, *_version_overlaps(running), *_shared_ready_conditions(running)]


def _refusal(other: ControllerRegistration, first: ControllerRegistration) -> str:
    if other.repeats:
        return f"The kind is already watched by the entry at {other.repeats}"
    return f"The name is taken by the controller registered at {first.source}"


def _duplicate_watches(
    running: ControllerRegistration, repeating: list[ControllerRegistration]
) -> Iterator[Conflict]:
    for entries in group_by(repeating, lambda r: str(r.repeats)).values():
        name, kind, first = entries[0].name, entries[0].kind, entries[0].repeats
        assert first is not None
        sources = [first, *(entry.source for entry in entries)]
        *earlier, last = (str(source.call["line"]) for source in sources)
        yield {
            "code": "duplicate-watch",
            "severity": "error",
            "subject": f"{kind.api_version}, Kind={kind.kind}",
            "claimants": [s.claimant(name, serving=s == running.source) for s in sources],
            "message": f"{first.call['file']} lists {kind} at lines {', '.join(earlier)} and "
            f"{last}. Only the first entry is used.",
            "fix": "Keep one entry. To run several roles for one kind, name them in a playbook.",
        }


def _name_clash(first: ControllerRegistration, others: list[ControllerRegistration]) -> Conflict:
    return {
        "code": "controller-name-clash",
        "severity": "error",
        "subject": first.name,
        "claimants": [r.source.claimant(r.name, serving=r is first) for r in (first, *others)],
        "message": f"{len(others) + 1} controllers are named {first.name}, and differ in: "
        f"{differences([first, *others])}. Only the first runs.",
        "fix": "Give each controller its own name. Several may reconcile one kind.",
    }


def _version_overlaps(running: list[ControllerRegistration]) -> Iterator[Conflict]:
    for (group, kind), controllers in group_by(running, lambda r: group_kind(r.kind)).items():
        versions = list(dict.fromkeys(r.kind.version for r in controllers))
        if len(versions) > 1:
            yield {
                "code": "version-overlap",
                "severity": "warning",
                "subject": f"{kind}.{group}" if group else kind,
                "claimants": [r.source.claimant(r.name, serving=True) for r in controllers],
                "message": f"{kind} is reconciled as {' and as '.join(versions)}. Versions are "
                "views of the same objects, so each object is reconciled by all of these.",
                "fix": "Reconcile one version. The API server converts objects written in others.",
            }


def _shared_ready_conditions(running: list[ControllerRegistration]) -> Iterator[Conflict]:
    """Report the controllers that keep the Ready condition of the same objects.

    Controllers with different selectors are not reported, because they may have no object in
    common.
    """
    keepers = (each for each in running if each.ready_condition)
    for (group, kind), alike in group_by(keepers, lambda r: group_kind(r.kind)).items():
        sharing = [a for a in alike if any(a is not b and _surely_overlap(a, b) for b in alike)]
        if sharing:
            yield {
                "code": "shared-ready-condition",
                "severity": "warning",
                "subject": f"{kind}.{group}" if group else kind,
                "claimants": [r.source.claimant(r.name, serving=True) for r in sharing],
                "message": f"{listed(r.name for r in sharing)} all keep the Ready condition of the "
                f"same {kind} objects. The last run decides it, so a success can hide a failure.",
                "fix": "Give ready_condition=True to one of them. The others can set conditions of "
                "their own with set_condition.",
            }


def _surely_overlap(*pair: ControllerRegistration) -> bool:
    first, second = ((each.selector, each.fields, each.where) for each in pair)
    return first == second or not all(each.is_selective for each in pair)
