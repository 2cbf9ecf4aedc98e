"""Groups changes to objects by kind and field paths, for a plan and for what a deploy wrote."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias, TypedDict

from pilothouse.reports.records import MAX_PATHS, ReconcileRecord, Write
from pilothouse.reports.text import object_key, plural_of
from pilothouse.reports.wording import listed

Verb: TypeAlias = Literal["create", "change", "delete"]

MAX_EXAMPLES = 5
# A kind's changes are split into at most this many groups. Paths that differ from object to object
# would otherwise give each object a group of its own.
_GROUPS_OF_A_KIND = 6
# Controllers and kubectl keep their own notes in these annotations.
NOTE_ANNOTATIONS = (
    "kopf.zalando.org/",
    "kubectl.kubernetes.io/last-",
    "deployment.kubernetes.io/",
)
_STATUS_PATHS = ("status.", "status[", *(f"metadata.annotations[{e}" for e in NOTE_ANNOTATIONS))


class ObjectChange(NamedTuple):
    verb: Verb
    api_version: str
    kind: str
    namespace: str
    name: str  # Empty if the API server is yet to generate it, or if a collection was deleted.
    paths: tuple[str, ...] = ()  # Only the verb `change` has paths.
    restarts_pods: bool = False


class ChangeGroup(TypedDict):
    """Objects of one kind that were created, deleted, or changed in the same fields."""

    verb: Verb
    api_version: str
    kind: str
    paths: list[str]
    paths_vary: bool  # The objects did not all change in the same fields, and `paths` has some.
    restarts_pods: bool
    count: int
    examples: list[str]  # The first few objects, as `namespace/name`.


def is_status_path(path: str) -> bool:
    """Return whether the field is part of the status, or one of a controller's own notes."""
    return path == "status" or path.startswith(_STATUS_PATHS)


def is_deletion(write: Write) -> bool:
    """Return whether the write is known to have deleted something, as an eviction does."""
    if write["verb"] == "create_eviction":
        return 200 <= write["status"] < 300
    return bool(write["changed"]) and write["verb"] in ("delete", "deletecollection")


def change_of(write: Write) -> ObjectChange | None:
    """Return the change that a write is known to have made. An Event is not one."""
    has_deleted = is_deletion(write)
    if not (write["changed"] or has_deleted) or write["kind"] == "Event":
        return None
    target = write["api_version"], write["kind"], write["namespace"], write["name"]
    if has_deleted:
        return ObjectChange("delete", *target)
    if write["status"] == 201:
        return ObjectChange("create", *target)
    restarts_pods = write.get("restarts_pods", False)
    return ObjectChange("change", *target, tuple(sorted(write["paths"])), restarts_pods)


def omitted_changes(record: ReconcileRecord) -> int:
    """Return how many omitted writes may have changed something.

    A full record drops the plain writes that changed nothing first. If it still has one of those,
    it has dropped nothing else.
    """
    has_idle_write = any(
        each["changed"] is False and 200 <= each["status"] < 300 and not each["warnings"]
        for each in record["writes"]
    )
    return 0 if has_idle_write else record["writes_omitted"]


def group_changes(changes: Iterable[ObjectChange]) -> list[ChangeGroup]:
    """Group the changes. Deletions and Pod restarts come first, and then the larger groups."""
    by_kind: dict[object, dict[tuple[str, ...], list[ObjectChange]]] = defaultdict(dict)
    for each in changes:
        kind = each.verb, each.api_version, each.kind, each.restarts_pods
        by_kind[kind].setdefault(each.paths, []).append(each)
    groups: list[ChangeGroup] = []
    for by_paths in by_kind.values():
        alike = sorted(by_paths.values(), key=lambda some: (-len(some), some[0].paths))
        if len(alike) > _GROUPS_OF_A_KIND:
            rest = slice(_GROUPS_OF_A_KIND - 1, None)
            alike[rest] = [[each for some in alike[rest] for each in some]]
        groups += map(_group, alike)
    return sorted(groups, key=rank_of)


def is_disruptive(group: ChangeGroup) -> bool:
    return group["verb"] == "delete" or group["restarts_pods"]


def counted_kind(count: int, kind: str) -> str:
    """Return text such as `1 Service`, `251 Deployments` or `3 NetworkPolicies`."""
    return f"{count:,} {kind if count == 1 else plural_of(kind)}"


def describe_paths(group: ChangeGroup, most: int) -> str:
    """Name up to `most` of the group's fields, or a few if they differ from object to object."""
    if group["paths_vary"]:
        return f"various fields, such as {listed(group['paths'][:3])}"
    return listed(group["paths"], most)


def _group(changes: Sequence[ObjectChange]) -> ChangeGroup:
    first = changes[0]
    paths = sorted({path for each in changes for path in each.paths})
    names = sorted({object_key(each.namespace, each.name) for each in changes if each.name})
    return {
        "verb": first.verb,
        "api_version": first.api_version,
        "kind": first.kind,
        "paths": paths[:MAX_PATHS],
        "paths_vary": any(each.paths != first.paths for each in changes),
        "restarts_pods": first.restarts_pods,
        "count": len(names) + sum(not each.name for each in changes),
        "examples": names[:MAX_EXAMPLES],
    }


def rank_of(group: ChangeGroup) -> tuple[object, ...]:
    return not is_disruptive(group), -group["count"], group["kind"], group["verb"], group["paths"]
