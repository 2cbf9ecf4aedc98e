"""`recreate-loop`: an object of one name is created and deleted again and again."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.journal import identity
from pilothouse.client.written import Written
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.owners import why_collected
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import LASTING, LOOP_RUNS
from pilothouse.diagnosis.triggers import follows_an_edit, is_scheduled
from pilothouse.diagnosis.values import read_value
from pilothouse.kube.diff import json_at
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import UNKNOWN_WRITER
from pilothouse.reports.wording import named

_JOB = "batch", "Job"
_RUN_TO_COMPLETION = (_JOB, ("", "Pod"))
_COLLECTED = "The garbage collector most likely deletes it: {}."
_UNKNOWN = "Who deletes it is unknown: Kubernetes does not record that."


class _Deleter(Enum):
    """Who deletes the child. Each value is the text of the fix."""

    COLLECTOR = (
        "Pass `owner=` rather than write the reference by hand. A child in another namespace can "
        "have none: give it a label, and delete it from a finalizer."
    )
    TTL = (
        "Note in the owner's status that the Job has run, and do not make it again. Or leave out "
        "ttlSecondsAfterFinished."
    )
    OPERATOR = (
        "Delete it only for a difference that a new one would not have too, and check that "
        "whatever prunes children leaves this one."
    )
    UNKNOWN = (
        "Find the deleter in the cluster's audit log: a GitOps tool that prunes, a policy or "
        "another operator. Have one of the two leave the object alone."
    )


@dataclass(slots=True)
class _Child:
    """The latest object with a given name that a run created or deleted."""

    ref: ObjectRef  # The object whose run created or deleted the child.
    uid: str
    at: float
    # The uid of the run's object, and a digest of the body that the run sent. It is None if another
    # writer created the child.
    content: tuple[str | None, int] | None = None
    deleted_by: ObjectRef | None = None
    deleted_on_a_timer: bool = False
    deleted_after_an_edit: bool = False
    cycles: Repeats | None = None
    deleter: _Deleter = _Deleter.UNKNOWN
    explanation: str = _UNKNOWN


class RecreateLoops(Detector):
    """Finds recreate loops in the runs' own writes, so the child's kind need not be watched."""

    code = "recreate-loop"
    hides = ("hot-loop",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._children: FairTable[tuple[Kind, Key], _Child] = FairTable(MAX_TRACKED)

    def wrote(self, run: Run, written: Written) -> None:
        is_own = written.target == self.context.object_of(run.ref)
        if not written.is_creation and (is_own or not written.is_deletion):
            return
        last = self._children.get(written.target)
        if last and last.uid == written.uid:
            last.deleted_by, last.deleted_on_a_timer = run.ref, is_scheduled(run)
            last.deleted_after_an_edit = follows_an_edit(run, written.target)
            return
        child = _Child(run.ref, written.uid, self.clock.now())
        self._children.put(written.target, child, owner=run.ref.controller)
        is_cycle = self._note_creation if written.is_creation else self._note_deletion
        if is_cycle(run, written, last, child) and last:
            child.cycles = last.cycles or Repeats(self.clock, LOOP_RUNS)
            child.cycles.add_or_restart()

    def _note_creation(self, run: Run, written: Written, last: _Child | None, new: _Child) -> bool:
        """Fill in `new`, and return whether its creation completes an unintended cycle."""
        new.content = run.uid, self._digest(run, written)
        if last is None or last.content is None:
            return False
        kind = group_kind(written.resource.kind)
        is_timed = last.deleted_on_a_timer or is_scheduled(run)
        if last.deleted_by:
            runs = f"in its runs for {self.context.name(last.deleted_by)}"
            new.deleter = _Deleter.OPERATOR
            new.explanation = f"{last.deleted_by.controller} deletes it, {runs}."
        elif fault := why_collected(written.stored, run, self.context.connection.cache):
            new.deleter, new.explanation = _Deleter.COLLECTOR, _COLLECTED.format(fault)
            return True
        elif kind == _JOB and "ttlSecondsAfterFinished" in written.stored["spec"]:
            new.deleter = _Deleter.TTL
            new.explanation = "Most likely Kubernetes deletes it, for its ttlSecondsAfterFinished."

        is_edited = last.deleted_after_an_edit or follows_an_edit(run, written.target)
        if new.content != last.content or is_edited or (is_timed and kind in _RUN_TO_COMPLETION):
            return False
        # A run that was not scheduled must be reacting to a deletion that a watch has reported.
        is_deleted_by_another = last.deleted_by != run.ref if last.deleted_by else not is_timed
        return is_deleted_by_another or self.clock.since(last.at) <= LASTING

    def _digest(self, run: Run, written: Written) -> int:
        """Return a digest of the body that the run sent.

        Current times are left out, unless the run was scheduled. A scheduled run may exist to
        refresh them.
        """
        sent = json_at(written.sent, ())
        return hash(sent) if is_scheduled(run) else read_value(sent, self.clock.now()).digest

    def _note_deletion(self, run: Run, written: Written, last: _Child | None, new: _Child) -> bool:
        """Fill in `new` for another writer's child, and return whether deleting it is a cycle."""
        causes = (each for each in run.work.causes if (each.kind, each.source) == written.target)
        creator = next((each.writer for each in causes if each.type == "created"), None)
        new.deleter = _Deleter.OPERATOR
        new.explanation = f"Those runs delete it, and {creator or UNKNOWN_WRITER} makes it again."
        is_routine = is_scheduled(run) or group_kind(written.resource.kind) in _RUN_TO_COMPLETION
        return not (is_routine or follows_an_edit(run, written.target))

    def findings(self) -> Iterator[Finding]:
        loops = [
            (kind, key, child, child.cycles)
            for (kind, key), child in self._children.items()
            if child.cycles and child.cycles.is_ongoing
        ]
        groups = group_by(loops, lambda each: (each[2].ref.controller, each[0], each[2].deleter))
        for (name, kind, deleter), found in groups.items():
            found.sort(key=lambda each: each[1])
            keys, (_, _, first, cycles) = [each[1] for each in found], found[0]
            refs = list(dict.fromkeys(child.ref for _, _, child, _ in found))
            yield self.finding_about(
                refs,
                [kind, deleter],
                message=f"{named(kind, keys)} is created and deleted again and again, "
                f"{cycles.times:,} times so far, around the runs of {name} for "
                f"{self.context.name(*refs)}. {first.explanation}",
                fix=deleter.value,
                since=min(each.since for _, _, _, each in found),
                paths=["metadata.ownerReferences"] if deleter is _Deleter.COLLECTOR else [],
                related=[identity(kind, *key) for key in keys],
                is_writer=True,
            )


@dataclass(slots=True)
class _Observed:
    creations: Repeats
    creator: str | None
    fault: str  # What is wrong with the object's owner references.


class ObservedRecreateLoops(Detector):
    code = "recreate-loop"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._objects: FairTable[tuple[Kind, Key], _Observed] = FairTable(MAX_TRACKED)

    def changed(self, informer: Informer, change: Change) -> None:
        if change.event != "created" or not self.context.is_observed_write(informer, change):
            return
        last = self._objects.get(obj := (informer.kind, change.entry.key))
        fault = why_collected(change.new, None, self.context.connection.cache) if last else ""
        # A name that is reused less often may belong to a recurring job.
        is_cycle = last and (fault or last.creations.silence <= LASTING)
        creations = last.creations if last and is_cycle else Repeats(self.clock, LOOP_RUNS)
        creations.add_or_restart()
        observed = _Observed(creations, change.writer, fault)
        self._objects.put(obj, observed, owner=(informer.kind, change.writer))

    def findings(self) -> Iterator[Finding]:
        loops = {obj: each for obj, each in self._objects.items() if each.creations.is_ongoing}
        for (kind, creator), alike in group_by(loops, lambda o: (o[0], loops[o].creator)).items():
            keys = sorted(key for _, key in alike)
            first = loops[kind, keys[0]]
            yield finding(
                "recreate-loop",
                "warning",
                ["observed", kind, creator],
                message=f"{named(kind, keys)} is deleted and made again by "
                f"{creator or UNKNOWN_WRITER}, {first.creations.times:,} times so far. "
                + (_COLLECTED.format(first.fault) if first.fault else _UNKNOWN),
                fix="Check its owner references, which cannot cross namespaces. The cluster's "
                "audit log names the deleter.",
                since=min(loops[obj].creations.since for obj in alike),
                kind=kind,
                objects=keys,
                writers=[creator] if creator else [],
            )
