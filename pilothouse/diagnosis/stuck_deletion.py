"""`stuck-deletion`: a watched object is terminating, and has shown no progress for too long."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.controller.activity import Activity
from pilothouse.controller.clean_up import CleanUp, Unfinished
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.stalls import Stall
from pilothouse.diagnosis.thresholds import LASTING, OVERDUE, PATIENCE
from pilothouse.kube import managed_fields
from pilothouse.kube.conditions import time_in
from pilothouse.kube.kind import Key, Kind, Object, deleted_at, group_kind
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import clip
from pilothouse.reports.wording import listed, named, span


@dataclass
class _Terminating:
    kind: Kind
    key: Key
    uid: str
    since: float  # The end of the object's grace period.
    progress_at: float  # When the object last showed progress, or `since` if that is later.
    owners: tuple[str, ...] = ()  # The owners' uids.
    # Each finalizer, with the field manager that added it.
    finalizers: tuple[tuple[str, str | None], ...] = ()
    # There is one for each controller, and one for each informer, as informers see different
    # fields.
    stalls: dict[Informer | str, Stall] = field(default_factory=dict)
    # What each controller's last run said that it waits for.
    waiting_for: dict[str, str] = field(default_factory=dict)
    is_reported: bool = False  # The object stays reported until it shows progress or is gone.


@dataclass(frozen=True)
class _Obstacles:
    """What is known to be in the way of a deletion."""

    controllers: tuple[str, ...]
    errors: tuple[tuple[str, str], ...]  # Each is a controller and the origin of its error.
    pauses: tuple[int, ...]
    idle: tuple[str, ...]  # The controllers that added a finalizer, and have no run to come.
    unfinished: tuple[str, ...]  # A sentence for each handler or daemon that has not ended.
    unfinished_fix: str


class StuckDeletions(Detector):
    code = "stuck-deletion"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._terminating: dict[str, _Terminating] = {}  # By uid.

    def changed(self, informer: Informer, change: Change) -> None:
        entry = change.entry
        if change.event == "deleted" or not entry.terminating:
            self._terminating.pop(entry.uid, None)
            if change.event == "deleted":
                self._child_went(change)
            return
        since = deleted_at(change.new) or self.clock.now()
        if (obj := self._terminating.get(entry.uid)) is None:
            # If the deletion began before the watch did, its latest write may have been progress.
            written_at = min(managed_fields.last_write(change.new), self.clock.now())
            obj = _Terminating(informer.kind, entry.key, entry.uid, since, max(since, written_at))
            self._terminating[entry.uid] = obj
        elif since < obj.since:  # A second request has shortened the grace period.
            obj.since, obj.progress_at = since, min(obj.progress_at, max(since, self.clock.now()))
        obj.owners, obj.finalizers = tuple(entry.owners), managed_fields.finalizers(change.new)
        self._note_state(obj, informer, change.new)

    def ran(self, run: Run, pending: Work | None) -> None:
        if (obj := self._terminating.get(run.uid)) and not run.is_background:
            wait = self.context.controllers[run.ref.controller].clean_up(obj.key).wait
            reason = wait.error if wait else run.waiting_for
            obj.waiting_for[run.ref.controller] = reason
            if reason:
                self._note_state(obj, run.ref.controller, {"metadata": {}}, reason)

    def _note_state(
        self, obj: _Terminating, source: Informer | str, state: Object, waiting_for: str = ""
    ) -> None:
        stall = obj.stalls.setdefault(source, Stall(obj.since))
        before = stall.since
        stall.note(state, self.clock.now(), waiting_for)
        if stall.since != before and not self._may_count_attempts(obj):
            self._note_progress(obj, stall.since)

    def _may_count_attempts(self, obj: _Terminating) -> bool:
        """Return whether a change to the object may merely count failed clean-up attempts.

        That is so if the clean-up is failing, and no retry has been running for long.
        """
        for activity in self._own_controllers(obj).values():
            run = activity.runs.get(obj.key)
            is_at_work = run and self.clock.since(run.started_at) >= LASTING
            if activity.clean_up(obj.key).failure and not is_at_work:
                return True
        return False

    def _child_went(self, change: Change) -> None:
        for owner in filter(None, map(self._terminating.get, change.entry.owners)):
            # Only older children count, as a clean-up may create and delete a child on every
            # attempt.
            if (time_in(change.new["metadata"].get("creationTimestamp")) or 0) <= owner.since:
                self._note_progress(owner, self.clock.now())

    def _note_progress(self, obj: _Terminating, at: float) -> None:
        """Note progress for the object, and for the terminating owners that may wait for it."""
        pending = [obj]
        while pending:
            if (each := pending.pop()).progress_at < at:
                each.progress_at, each.is_reported = at, False
                pending += filter(None, map(self._terminating.get, each.owners))

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[Kind, object, _Obstacles], list[_Terminating]] = {}
        soonest = min(PATIENCE, *map(self.context.deadline_of, ["", *self.context.controllers]))
        for each in self._terminating.values():
            if (waited := self.clock.since(each.progress_at)) < soonest:
                continue
            obstacles = self._obstacles(each)
            is_explained = obstacles.errors or obstacles.pauses or obstacles.idle
            is_late = waited >= self._limit(each) or (is_explained and waited >= PATIENCE)
            if is_late or each.is_reported:
                each.is_reported = True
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

    def _limit(self, obj: _Terminating) -> float:
        """Return the seconds for which the object may show no progress, if no cause is known."""
        deadlines = [
            self.context.deadline_of(name)
            for name, activity in self._own_controllers(obj).items()
            if obj.key in activity.runs or obj.waiting_for.get(name)
        ]
        return max(deadlines, default=OVERDUE)

    def _own_controllers(self, obj: _Terminating) -> dict[str, Activity]:
        return {
            name: activity
            for name, activity in self.context.controllers.items()
            if group_kind(activity.registration.kind) == group_kind(obj.kind)
            and activity.sources.own(obj.key)
        }

    def _obstacles(self, obj: _Terminating) -> _Obstacles:
        adders, own = {adder for _, adder in obj.finalizers}, self._own_controllers(obj)
        clean_ups = {name: activity.clean_up(obj.key) for name, activity in own.items()}
        # All kopf operators write as `kopf`, so a kopf finalizer is recognised by its name and not
        # by its field manager.
        blamed = [name for name in own if clean_ups[name].has_finalizer] + [
            name
            for name, activity in self.context.controllers.items()
            if activity.field_manager in adders and not activity.registration.runs_kopf
        ]
        # A finalizer that came with the object, or from a defaulter, may be any controller's.
        concerned = {
            name: each
            for name, each in clean_ups.items()
            if name in blamed or not (blamed or each.has_finalizer is False)
        }
        unfinished = [one for each in concerned.values() for one in long_running(each, self.clock)]
        return _Obstacles(
            tuple(blamed or own),
            tuple((name, each.failure.origin) for name, each in concerned.items() if each.failure),
            tuple(pause.id for name in concerned for pause in own[name].pauses_on(obj.key)),
            tuple(name for name in blamed if self._is_idle(name, obj, name in own)),
            tuple(each.sentence for each in unfinished),
            " ".join(dict.fromkeys(each.fix for each in unfinished)),
        )

    def _is_idle(self, controller: str, obj: _Terminating, is_its_own: bool) -> bool:
        """Return whether no run is due for the object or its owners, and none can be triggered."""
        activity = self.context.controllers[controller]
        if not activity.sources.active or activity.registration.watches:
            return False
        _, entry = self.context.connection.cache.lookup(obj.kind, obj.key, metadata_only=True)
        held = managed_fields.finalizers(entry.load()) if entry else ()
        if not entry or {adder for _, adder in held} != {activity.field_manager}:
            # The controller has just removed its finalizer, or may be waiting for another one to
            # go.
            return False
        if is_its_own:
            children = self.context.connection.cache.children_of(obj.uid, obj.key[0])
            clean_up = activity.clean_up(obj.key)
            has_work = activity.will_run(obj.key) or clean_up.streaks or clean_up.unfinished
            return not has_work and next(children, None) is None
        child_watch = activity.sources.child_watches.get(obj.kind)
        owners = child_watch.children.owners(entry) if child_watch else ()
        keys = [activity.sources.key(*owner) for owner in owners]
        is_left = not any(activity.sources.own(k) or activity.will_run(k) for k in keys)
        return bool(keys) and is_left

    def _explain(self, obj: _Terminating, obstacles: _Obstacles) -> str:
        if not obj.finalizers:
            return ", though no finalizer holds it."
        parts = [f" on {describe_finalizers(obj.finalizers)}."]
        if obj.progress_at >= obj.since + LASTING:
            parts.append(f"It has shown no progress for {span(self.clock.since(obj.progress_at))}.")
        for name, reason in obj.waiting_for.items():
            if reason:
                parts.append(f"{name} is waiting: {clip(reason, 500).rstrip('.')}.")
        if obstacles.pauses:
            parts.append("A pause keeps its controller from running.")
        if obstacles.idle:
            parts.append(
                f"{listed(obstacles.idle)} has left it in place, and has no run to come for the "
                "object or an owner of it."
            )
        parts += obstacles.unfinished
        for name, _ in obstacles.errors:
            if failure := self.context.controllers[name].clean_up(obj.key).failure:
                parts.append(f"The last error of {name}: {clip(failure.error, 500)}")
        return " ".join(parts)


def describe_finalizers(held: Sequence[tuple[str, str | None]]) -> str:
    """Return `the finalizer example.com/db (added by db-operator)`, or its plural."""
    names = listed((f"{name} (added by {adder})" if adder else name for name, adder in held), 10)
    return f"the finalizer{'s' * (len(held) > 1)} {names}"


def long_running(clean_up: CleanUp, clock: Clock) -> list[Unfinished]:
    """Return the unfinished handlers and daemons that have run for long enough to be blamed.

    Short ones are left out, because a handler also runs briefly on each retry.
    """
    return [each for each in clean_up.unfinished if clock.since(each.since) >= LASTING]


def _fix(obj: _Terminating, obstacles: _Obstacles) -> str:
    if not obj.finalizers:
        return "A Pod waits for its node to confirm, and a Namespace for its objects to go."
    if obstacles.pauses:
        return "Resume the pause. The clean-up is queued, and runs at once."
    if obstacles.unfinished:
        return obstacles.unfinished_fix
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
