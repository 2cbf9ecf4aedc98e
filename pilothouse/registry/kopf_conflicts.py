"""Finds the kopf handlers that share an id, and describes the effect as far as it is known."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations
from typing import Literal, NamedTuple

from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.kopf_filters import KopfFilter, Presence
from pilothouse.registry.kopf_handlers import ADMISSION, KopfHandler, plural_of, webhook_path
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Conflict

# Returns the cluster's kinds that a handler applies to. With no cluster, the result is empty.
KindsOf = Callable[[KopfHandler], Collection[Kind]]
_Answer = Literal["yes", "no", "unknown"]

# The causes for which each type of handler runs. kopf keeps one result for each id and cause.
_CAUSES = {
    "create": {"create"},
    "update": {"update"},
    "delete": {"delete"},
    "resume": {"resume", "update"},
    "field": {"create", "update", "delete"},
    "timer": {"background"},
    "daemon": {"background"},
    "index": {"index"},
    "mutate": {"admission"},
    "validate": {"admission"},
}
_RENAME = "Rename one of the functions, or give its decorator an `id=` of its own."


class _Clash(NamedTuple):
    first: KopfHandler
    second: KopfHandler
    # A sentence for each fact that is unknown. The list is empty if the clash is certain.
    doubts: list[str]


def kopf_conflicts(
    handlers: Sequence[KopfHandler], kinds_of: KindsOf = lambda _: ()
) -> Iterator[Conflict]:
    for alike in group_by(handlers, _subject).values():
        by_kind: dict[str, list[_Clash]] = {}
        for one, other in combinations(alike, 2):
            if clash := _clash(one, other, kinds_of):
                namer = next(h for h in alike if h is one or _same_kind(h, one, kinds_of) == "yes")
                by_kind.setdefault(plural_of(namer.resource), []).append(clash)
        for kind, clashes in by_kind.items():
            yield _duplicate(kind, alike, [each for each in clashes if not each.doubts] or clashes)
        if not by_kind and len(alike) > 1 and alike[0].type in ADMISSION:
            yield _shared_path(alike)


def _subject(handler: KopfHandler) -> str:
    if handler.type in ADMISSION:
        return webhook_path(handler.id)
    return f"index {handler.id}" if handler.type == "index" else handler.id


def _clash(one: KopfHandler, other: KopfHandler, kinds_of: KindsOf) -> _Clash | None:
    causes = _CAUSES.get(one.type, set()) & _CAUSES.get(other.type, set())
    subresources = {one.subresource, other.subresource}
    if not causes or one.function is other.function or len(subresources - {"*"}) > 1:
        return None
    same_kind, overlap = _same_kind(one, other, kinds_of), _overlap(one, other, causes)
    if "no" in (same_kind, overlap):
        return None
    doubts = []
    if same_kind == "unknown":
        doubts.append(
            f"Only a cluster can tell whether {one.resource} and {other.resource} name one kind."
        )
    if overlap == "unknown":
        doubts.append("Whether an object can pass both filters is unknown, as they call functions.")
    return _Clash(one, other, doubts)


def _same_kind(one: KopfHandler, other: KopfHandler, kinds_of: KindsOf) -> _Answer:
    if (mine := set(kinds_of(one))) | (theirs := set(kinds_of(other))):
        return "yes" if mine & theirs else "no"
    a, b = _spelled_out(one), _spelled_out(other)
    for part in (a.group, b.group), (a.version, b.version):
        if None not in part and part[0] != part[1]:
            return "no"
    if not (one.is_specific and other.is_specific):
        return "yes" if a == b and a.name != "lambda" else "unknown"
    if _plurals(a) & _plurals(b):
        return "yes"
    if one.resource.find() or other.resource.find():
        # All names of a built-in kind are known, so the other name cannot be one of them.
        return "no"
    return "unknown" if _may_be_short(a.name) or _may_be_short(b.name) else "no"


def _spelled_out(handler: KopfHandler) -> KindPattern:
    """Return the handler's kind. A built-in kind's name is normalised to its plural."""
    resource = handler.resource
    if handler.is_specific and (kind := resource.find()):
        return KindPattern(likely_plural(kind), resource.group, resource.version)
    return resource


def _plurals(resource: KindPattern) -> set[str]:
    """Return the possible plurals, given that the name may be either plural or singular."""
    as_kind = KindPattern(resource.name.capitalize())
    return {plural_of(resource), plural_of(as_kind)}


def _may_be_short(name: str) -> bool:
    return name.islower() and (len(name) <= 3 or not name.endswith("s"))


def _overlap(one: KopfHandler, other: KopfHandler, causes: set[str]) -> _Answer:
    """Tell whether an object can pass the filters of both handlers at once."""
    mine = [each for each in one.conditions if each not in other.conditions]
    theirs = [each for each in other.conditions if each not in one.conditions]
    if all(any(_exclude(a, b, cause) for a in mine for b in theirs) for cause in causes):
        return "no"
    has_callbacks = any(each.is_callback for each in (*mine, *theirs))
    return "unknown" if mine and theirs and has_callbacks else "yes"


def _exclude(one: KopfFilter, other: KopfFilter, cause: str) -> bool:
    if one.subject == "field":
        # kopf accepts a field's old or its new value. In a new object, the old one is absent.
        wants_absence = Presence.ABSENT in (one.wanted, other.wanted)
        if cause == "update" or (cause == "create" and wants_absence):
            return False
    return one.excludes(other)


def _duplicate(kind: str, alike: Sequence[KopfHandler], clashes: Sequence[_Clash]) -> Conflict:
    involved = [h for h in alike if any(h is c.first or h is c.second for c in clashes)]
    first, doubts = involved[0], clashes[0].doubts
    hidden = [each.second for each in clashes if _is_never_called(each)]
    opening = f"{len(involved)} different handlers{'' if doubts else f' of {kind}'}"
    due = "If more than one is ever due," if doubts else "When more than one is due,"
    return {
        "code": "duplicate-handler",
        "severity": "warning" if doubts else "error",
        "subject": f"{_subject(first)} of {kind}",
        "claimants": [h.source.claimant(h.id, serving=h not in hidden) for h in involved],
        "message": " ".join([f"{opening} have the id {first.id}.", *doubts, due, _effect(first)]),
        "fix": _RENAME,
    }


def _effect(handler: KopfHandler) -> str:
    if handler.type in ADMISSION:
        return "kopf uses only the last one's result, so a denial by an earlier one is lost."
    if handler.type == "index":
        return "kopf indexes only the last one's result."
    return "kopf calls only the first, and says nothing."


def _is_never_called(clash: _Clash) -> bool:
    """Return whether kopf always calls the first handler in place of the second."""
    first, second, doubts = clash
    if doubts or first.type in (*ADMISSION, "index") or not second.is_specific:
        return False
    is_as_wide = all(each in second.conditions for each in first.conditions)
    return is_as_wide and _CAUSES[second.type] <= _CAUSES[first.type]


def _shared_path(handlers: Sequence[KopfHandler]) -> Conflict:
    first = handlers[0]
    return {
        "code": "shared-webhook-path",
        "severity": "info",
        "subject": webhook_path(first.id),
        "claimants": [each.source.claimant(each.id, serving=True) for each in handlers],
        "message": f"{len(handlers)} webhook handlers have the id {first.id}, so they share a "
        "path and its counts. No handler's answer is lost.",
        "fix": "None is needed. To count them separately, give each decorator an `id=` of its own.",
    }
