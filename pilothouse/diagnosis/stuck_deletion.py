"""`stuck-deletion`: a watched object has been terminating too long."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.failing import error_shape
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.wording import listed, named, span
from pilothouse.kube import managed_fields
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import clip


@dataclass(frozen=True)
class _Terminating:
    kind: Kind
    key: Key
    since: float  # a grace period is over by then
    finalizers: tuple[tuple[str, str | None], ...]  # each with the field manager that added it


@dataclass(frozen=True)
class _Obstacles:
    controllers: tuple[str, ...]
    errors: tuple[tuple[str, str], ...]  # a controller and the shape of its error
    pauses: tuple[int, ...]


class StuckDeletions:
    def __init__(
        self, operator: str, controllers: Mapping[str, Activity], thresholds: Thresholds
    ) -> None:
        self._operator = operator
        self._controllers = controllers
        self._thresholds = thresholds
        self._terminating: dict[str, _Terminating] = {}  # by uid
        self._found: set[str] = set()  # the uids reported, each until its object has gone

    def observe(self, informer: Informer, change: Change) -> None:
        entry = change.entry
        if change.event == "deleted" or not entry.terminating:
            self._terminating.pop(entry.uid, None)
            self._found.discard(entry.uid)
            return
        metadata = change.new["metadata"]
        finalizers = tuple(
            (name, managed_fields.owner(change.new, ("metadata", "finalizers", index)))
            for index, name in enumerate(metadata.get("finalizers") or ())
        )
        since = datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp()
        self._terminating[entry.uid] = _Terminating(informer.kind, entry.key, since, finalizers)

    def findings(self) -> Iterator[Finding]:
        limits, now = self._thresholds, time.time()
        groups: dict[tuple[Kind, object, _Obstacles], list[_Terminating]] = {}
        for uid, each in self._terminating.items():
            if now - each.since < limits.deletion_held_for:
                continue
            obstacles = self._obstacles(each)
            is_late = uid in self._found or now - each.since >= limits.deletion_for
            if obstacles.errors or obstacles.pauses or is_late:
                self._found.add(uid)
                groups.setdefault((each.kind, each.finalizers, obstacles), []).append(each)

        for (kind, _, obstacles), stuck in groups.items():
            stuck.sort(key=lambda each: (each.since, each.key))
            first, keys = stuck[0], [each.key for each in stuck]
            yield finding(
                "stuck-deletion",
                "warning",
                [kind, first.finalizers, obstacles],
                message=f"The deletion of {named(kind, keys)} has waited for "
                f"{span(now - first.since)}{self._explain(first, obstacles)}",
                fix=_fix(first, obstacles),
                since=first.since,
                controllers=obstacles.controllers,
                kind=kind,
                objects=keys,
                paths=["metadata.finalizers"] if first.finalizers else [],
                writers=dict.fromkeys(clip(adder, 200) for _, adder in first.finalizers if adder),
                pauses=obstacles.pauses,
            )

    def _obstacles(self, obj: _Terminating) -> _Obstacles:
        adders = {adder for _, adder in obj.finalizers}
        own = {
            name: activity
            for name, activity in self._controllers.items()
            if group_kind(activity.registration.kind) == group_kind(obj.kind)
            and activity.sources.primary.get(obj.key)
        }
        named_by_fields = [
            name for name in self._controllers if f"{self._operator}/{name}" in adders
        ]
        # A finalizer that came with the object, or from a defaulter, may be any controller's.
        concerned = own if not named_by_fields else {n: own[n] for n in named_by_fields if n in own}
        return _Obstacles(
            tuple(named_by_fields or own),
            tuple(
                (name, error_shape(activity.streaks[obj.key].error, obj.key))
                for name, activity in concerned.items()
                if obj.key in activity.streaks
            ),
            tuple(pause.id for each in concerned.values() for pause in each.pauses_on(obj.key)),
        )

    def _explain(self, obj: _Terminating, obstacles: _Obstacles) -> str:
        if not obj.finalizers:
            return ", though no finalizer holds it."
        holders = listed(
            (f"{name} (added by {adder})" if adder else name for name, adder in obj.finalizers), 10
        )
        parts = [f" on the finalizer{'s' * (len(obj.finalizers) > 1)} {holders}."]
        if obstacles.pauses:
            parts.append("A pause keeps its controller from running.")
        for name, _ in obstacles.errors:
            error = clip(self._controllers[name].streaks[obj.key].error, 500)
            parts.append(f"The last error of {name}: {error}")
        return " ".join(parts)


def _fix(obj: _Terminating, obstacles: _Obstacles) -> str:
    if not obj.finalizers:
        return "A Pod waits for its node to confirm, and a Namespace for all in it to go."
    if obstacles.pauses:
        return "Resume the pause. The clean-up is queued, and runs at once."
    if obstacles.errors:
        return "Mend the error. The clean-up is tried again, and then lifts the finalizer."
    return (
        "Check that whoever added the finalizer is running, and calls `remove_finalizer` once it "
        "has cleaned up. Lifting it by hand skips that clean-up."
    )
