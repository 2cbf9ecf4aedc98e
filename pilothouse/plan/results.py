"""Collects the results of a plan, and turns the objects in an overlay into a list of changes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from pilothouse.kube.conditions import as_map, maps_in
from pilothouse.kube.diff import Path, changed_paths, format_path, json_at
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.workloads import restarts_pods
from pilothouse.masking.masks import add_secret_value, mask
from pilothouse.masking.secrets import remember
from pilothouse.plan.field_manager import operators_of
from pilothouse.plan.overlay import ObjectId, PlannedObject
from pilothouse.reports.changes import ObjectChange, Verb, is_status_path
from pilothouse.reports.text import object_key

_SECRET = Kind("v1", "Secret")


class FieldDiff(NamedTuple):
    """A field's old and new value as JSON, with Secrets masked. An absent field is empty."""

    path: str
    old: str
    new: str


class PlannedChange(NamedTuple):
    controller: str  # Empty for a write outside any run, such as a lifespan's.
    owner: str  # The object whose run would make the change, as `namespace/name`.
    server: str  # Empty unless the object is in another cluster.
    change: ObjectChange
    diffs: Sequence[FieldDiff]  # Empty unless they were asked for.


class RunNote(NamedTuple):
    """A failure, or a request for another run."""

    controller: str
    owner: str
    text: str


class Skipped(NamedTuple):
    controller: str
    reason: str


@dataclass
class Plan:
    server: str
    with_diffs: bool = False
    # The number of objects for each controller.
    objects: dict[str, int] = field(default_factory=dict)
    finished: int = 0  # How many objects have had their run.
    changes: list[PlannedChange] = field(default_factory=list)
    status_changes: list[PlannedChange] = field(default_factory=list)
    failures: list[RunNote] = field(default_factory=list)
    unfinished: list[RunNote] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # The operators that `managedFields` names on the objects that the planned runs wrote.
    operators_seen: set[str] = field(default_factory=set)

    def add_writes(
        self, controller: str, own: tuple[Kind, Key] | None, written: dict[ObjectId, PlannedObject]
    ) -> None:
        """Add the net effect of a run's writes.

        `own` is the reconciled object. The caller must have the run's masks in use.
        """
        for pending in written.values() if self.with_diffs else ():
            remember(pending.before)
            remember(pending.after)
            _remember_moved_variables(pending)
        owner = object_key(*own[1]) if own else ""
        for object_id, pending in written.items():
            self.operators_seen.update(operators_of(pending.before, controller))
            server = "" if object_id.server == self.server else object_id.server
            is_own = own and not server and (group_kind(own[0]), own[1]) == _address(object_id)
            planned = partial(self._planned, controller, owner, server, object_id, pending)
            for verb, paths in _effects(pending):
                of_status = [each for each in paths if is_own and is_status_path(format_path(each))]
                of_rest = [each for each in paths if each not in of_status]
                if of_status:
                    self.status_changes.append(planned(verb, of_status))
                if of_rest or verb != "change":
                    self.changes.append(planned(verb, of_rest))

    def _planned(
        self,
        controller: str,
        owner: str,
        server: str,
        object_id: ObjectId,
        pending: PlannedObject,
        verb: Verb,
        paths: Sequence[Path],
    ) -> PlannedChange:
        diffs = list(_diffs(object_id, pending, verb, paths)) if self.with_diffs else []
        return PlannedChange(
            controller, owner, server, _change(object_id, pending, verb, paths), diffs
        )


def _remember_moved_variables(pending: PlannedObject) -> None:
    """Mask the old value of each environment variable that the plan moves into a Secret."""
    moved = {
        each.get("name")
        for each in _variables(pending.after)
        if "secretKeyRef" in as_map(each.get("valueFrom"))
    }
    for each in _variables(pending.before) if moved else ():
        if each.get("name") in moved and each.get("value"):
            add_secret_value(str(each["value"]))


def _variables(value: object) -> Iterator[Object]:
    """Yield the items of every list named `env`, at any depth."""
    if isinstance(value, dict):
        yield from (each for each in maps_in(value.get("env")) if isinstance(each.get("name"), str))
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from _variables(each)


def _address(object_id: ObjectId) -> tuple[tuple[str, str], Key]:
    return group_kind(object_id.kind), object_id.key


def _effects(pending: PlannedObject) -> Iterator[tuple[Verb, list[Path]]]:
    if pending.is_deleted:
        yield "delete", []
    if pending.is_new:
        yield "create", []
    elif pending.before and pending.after and not pending.is_deleted:
        yield "change", changed_paths(pending.before, pending.after)


def _change(
    object_id: ObjectId, pending: PlannedObject, verb: Verb, paths: Sequence[Path]
) -> ObjectChange:
    namespace, name = object_id.key
    return ObjectChange(
        verb,
        object_id.kind.api_version,
        object_id.kind.kind,
        namespace,
        "" if pending.has_generated_name else name,
        tuple(sorted(map(format_path, paths))),
        restarts_pods(pending.after or {}, paths),
    )


def _diffs(
    object_id: ObjectId, pending: PlannedObject, verb: Verb, paths: Sequence[Path]
) -> Iterator[FieldDiff]:
    if verb == "delete":
        return
    before, after = (pending.before if verb == "change" else None) or {}, pending.after or {}
    for path in paths if verb == "change" else changed_paths({}, after):
        # kubectl and kopf copy a Secret's data into its annotations.
        is_secret = object_id.kind == _SECRET and path[:2] != ("metadata", "labels")
        old, new = (_shown(each, path, is_secret=is_secret) for each in (before, after))
        yield FieldDiff(format_path(path), old, new)


def _shown(obj: Object, path: Path, *, is_secret: bool) -> str:
    if not (raw := json_at(obj, path)):
        return ""
    return "***" if is_secret else mask(json.dumps(json.loads(raw), ensure_ascii=False))
