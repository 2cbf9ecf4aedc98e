"""`stuck-deletion`: a watched object has been terminating too long."""

from collections.abc import Iterator
from dataclasses import dataclass

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import OVERDUE, PATIENCE
from pilothouse.kube import managed_fields
from pilothouse.kube.kind import Key, Kind, deleted_at, group_kind
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import clip
from pilothouse.reports.wording import listed, named, span


@dataclass(frozen=True)
class _Terminating:
    kind: Kind
    key: Key
    uid: str
    since: float  # The end of its grace period.
    finalizers: tuple[tuple[str, str | None], ...]  # Each with the manager that added it.


@dataclass(frozen=True)
class _Obstacles:
    """What is known to be in the way of a deletion."""

    controllers: tuple[str, ...]
    errors: tuple[tuple[str, str], ...]  # Each is a controller and the origin of its error.
    pauses: tuple[int, ...]
    idle: tuple[str, ...]  # The controllers that added a finalizer, and have no run to come.


class StuckDeletions(Detector):
    code = "stuck-deletion"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._terminating: dict[str, _Terminating] = {}  # By uid.
        self._found: set[str] = set()  # A uid stays reported until its object has gone.

    def changed(self, informer: Informer, change: Change) -> None:
        entry = change.entry
        if change.event == "deleted" or not entry.terminating:
            self._terminating.pop(entry.uid, None)
            self._found.discard(entry.uid)
            return
        since = deleted_at(change.new) or self.clock.now()
        self._terminating[entry.uid] = _Terminating(
            informer.kind, entry.key, entry.uid, since, managed_fields.finalizers(change.new)
        )

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[Kind, object, _Obstacles], list[_Terminating]] = {}
        for uid, each in self._terminating.items():
            if (waited := self.clock.since(each.since)) < PATIENCE:
                continue
            obstacles = self._obstacles(each)
            is_late = uid in self._found or waited >= OVERDUE
            if obstacles.errors or obstacles.pauses or obstacles.idle or is_late:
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
                f"{span(self.clock.since(first.since))}{self._explain(first, obstacles)}",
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
            for name, activity in self.context.controllers.items()
            if group_kind(activity.registration.kind) == group_kind(obj.kind)
            and activity.sources.own(obj.key)
        }
        blamed = [n for n, each in self.context.controllers.items() if each.field_manager in adders]
        # A finalizer that came with the object, or from a defaulter, may be any controller's.
        concerned = own if not blamed else {n: own[n] for n in blamed if n in own}
        return _Obstacles(
            tuple(blamed or own),
            tuple(
                (name, activity.streaks[obj.key].origin)
                for name, activity in concerned.items()
                if obj.key in activity.streaks
            ),
            tuple(pause.id for each in concerned.values() for pause in each.pauses_on(obj.key)),
            tuple(name for name in blamed if self._is_idle(name, obj, name in own)),
        )

    def _is_idle(self, controller: str, obj: _Terminating, is_its_own: bool) -> bool:
        """Return whether no run is due for the object or its owners, and nothing can cause one."""
        activity = self.context.controllers[controller]
        if not activity.sources.active or activity.registration.watches:
            return False
        _, entry = self.context.connection.cache.lookup(obj.kind, obj.key, metadata_only=True)
        held = managed_fields.finalizers(entry.load()) if entry else ()
        if not entry or {adder for _, adder in held} != {activity.field_manager}:
            return False  # It has just removed its finalizer, or may be waiting for another to go.
        if is_its_own:
            children = self.context.connection.cache.children_of(obj.uid, obj.key[0])
            has_work = activity.will_run(obj.key) or obj.key in activity.streaks
            return not has_work and next(children, None) is None
        child_watch = activity.sources.child_watches.get(obj.kind)
        owners = child_watch.children.owners(entry) if child_watch else ()
        keys = [activity.sources.key(*owner) for owner in owners]
        is_left = not any(activity.sources.own(k) or activity.will_run(k) for k in keys)
        return bool(keys) and is_left

    def _explain(self, obj: _Terminating, obstacles: _Obstacles) -> str:
        if not obj.finalizers:
            return ", though no finalizer holds it."
        holders = listed(
            (f"{name} (added by {adder})" if adder else name for name, adder in obj.finalizers), 10
        )
        parts = [f" on the finalizer{'s' * (len(obj.finalizers) > 1)} {holders}."]
        if obstacles.pauses:
            parts.append("A pause keeps its controller from running.")
        if obstacles.idle:
            parts.append(
                f"{listed(obstacles.idle)} has left it in place, and has no run to come for the "
                "object or an owner of it."
            )
        for name, _ in obstacles.errors:
            error = clip(self.context.controllers[name].streaks[obj.key].error, 500)
            parts.append(f"The last error of {name}: {error}")
        return " ".join(parts)


def _fix(obj: _Terminating, obstacles: _Obstacles) -> str:
    if not obj.finalizers:
        return "A Pod waits for its node to confirm, and a Namespace for its objects to go."
    if obstacles.pauses:
        return "Resume the pause. The clean-up is queued, and runs at once."
    if obstacles.errors:
        return "Fix the error. The clean-up is tried again, and then removes the finalizer."
    if obstacles.idle:
        return (
            "Have the controller remove exactly this finalizer on every path through a deletion. "
            "Remove a child's finalizer before its owner's."
        )
    return (
        "Check that whoever added the finalizer is running, and that its clean-up comes to an end "
        "and removes the finalizer. Removing it by hand skips that clean-up."
    )
