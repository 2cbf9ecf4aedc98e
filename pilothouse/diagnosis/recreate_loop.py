"""`recreate-loop`: one name is created and deleted again and again.

The evidence is in the runs' own writes, so the child need not be watched. A cycle does not count
if it may be meant: if an edit asked for it, or a timer did, as for a rotation or a recurring job.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from pilothouse.cache.store import Change
from pilothouse.client.journal import identity
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import LONGEST_GAP, Repeats, answers_an_edit, is_scheduled
from pilothouse.diagnosis.owners import why_collected
from pilothouse.kube.diff import digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import UNKNOWN_WRITER
from pilothouse.reports.wording import named

_RUN_TO_AN_END = ("Job", "Pod")


class _Deleter(Enum):
    COLLECTOR = auto()
    TTL = auto()
    OPERATOR = auto()
    UNKNOWN = auto()


_FIXES = {
    _Deleter.COLLECTOR: "Pass `owner=` rather than write the reference by hand. A child in "
    "another namespace can have none: give it a label, and delete it from a finalizer.",
    _Deleter.TTL: "Note in the owner's status that the Job has run, and do not make it again. Or "
    "leave out ttlSecondsAfterFinished.",
    _Deleter.OPERATOR: "Delete it only for a difference that a new one would not have too, and "
    "check that whatever prunes children leaves this one.",
    _Deleter.UNKNOWN: "Find the deleter in the cluster's audit log: a GitOps tool that prunes, a "
    "policy or another operator. Have one of the two leave the object alone.",
}


@dataclass(slots=True)
class _Name:
    """What runs have done to one name."""

    subject: Subject  # whose run made it last, or else deleted it
    uid: str
    is_made_here: bool
    state: tuple[object, ...] = ()  # of its maker's object, and a digest of what was sent
    deleted_by: Subject | None = None
    made_at: float = field(default_factory=time.monotonic)
    # What the run that deleted it was for.
    was_timed: bool = False
    follows_an_edit: bool = False
    follows_others: bool = False  # such as a change of its status
    is_noticed: bool = False  # a run has been told of its deletion, and let it be
    cycles: Repeats | None = None
    deleter: _Deleter = _Deleter.UNKNOWN
    story: str = ""


class RecreateLoops(Detector):
    code = "recreate-loop"
    hides = ("hot-loop",)

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._names: FairTable[tuple[Kind, Key], _Name] = FairTable(MOST_FOLLOWED)
        self._cycling: set[tuple[Kind, Key]] = set()
        self._found: set[Subject] = set()

    def slows(self, subject: Subject) -> bool:
        return subject in self._found

    def triggered(self, subject: Subject, cause: Cause, change: Change) -> None:
        if subject in self._found and (cause.kind, cause.source) in self._cycling:
            cause.echo = True  # so that the deletion waits its turn too

    def wrote(self, run: Run, written: Written) -> None:
        if written.is_creation:
            last = self._names.get(written.target)
            name = self._follow(run, written, is_made_here=True)
            if last and last.is_made_here:
                self._made_again(run, written, last, name)
        elif written.is_deletion and written.target != (run.registration.kind, run.work.key):
            self._deleted(run, written)

    def _follow(self, run: Run, written: Written, *, is_made_here: bool) -> _Name:
        name = _Name(run.subject, written.uid, is_made_here)
        return self._names.put(written.target, name, owner=run.subject.controller)

    def _made_again(self, run: Run, written: Written, last: _Name, name: _Name) -> None:
        entry = self.context.controllers[run.subject.controller].sources.primary.get(run.work.key)
        generation = entry.load()["metadata"].get("generation") if entry else None
        name.state = run.uid, generation, digest(written.sent, ())
        is_same = not last.state or name.state == last.state
        is_timed = is_scheduled(run)
        fault = why_collected(written.stored, run, self.context.connection.cache)
        if fault and not last.deleted_by:
            name.deleter = _Deleter.COLLECTOR
            name.story = f"The garbage collector most likely deletes it: {fault}."
        elif answers_an_edit(run, written.target):
            return
        elif last.deleted_by:
            if self._may_be_meant(last, run, written.resource.kind, is_same):
                return
            name.deleter = _Deleter.OPERATOR
            name.story = (
                f"{last.deleted_by.controller} deletes it, in its runs for "
                f"{self.context.name(last.deleted_by)}."
            )
        elif not is_same or (
            is_timed and (last.is_noticed or written.resource.kind.kind in _RUN_TO_AN_END)
        ):
            return
        elif "ttlSecondsAfterFinished" in (written.stored.get("spec") or {}):
            name.deleter = _Deleter.TTL
            name.story = "Most likely Kubernetes deletes it, for its ttlSecondsAfterFinished."
        else:
            name.story = (
                "Who deletes it is unknown: Kubernetes does not record that, and no run did it "
                "through its client."
            )
        self._count(written, last, name)

    def _may_be_meant(self, last: _Name, run: Run, kind: Kind, is_same: bool) -> bool:
        """Whether the operator may have had a reason to delete the child and make it again."""
        if last.deleted_by != run.subject:
            return not is_same
        is_brief = time.monotonic() - last.made_at <= self.limits.recreation_life
        does_work = kind.kind in _RUN_TO_AN_END
        if last.was_timed or is_scheduled(run):
            return does_work or not (is_same and is_brief)
        has_finished = last.follows_others and (not is_same or (does_work and not is_brief))
        return last.follows_an_edit or has_finished

    def _deleted(self, run: Run, written: Written) -> None:
        last = self._names.get(written.target)
        is_timed, is_edited = is_scheduled(run), answers_an_edit(run, written.target)
        if last and last.is_made_here and last.uid == written.uid:
            last.deleted_by, last.was_timed, last.follows_an_edit = run.subject, is_timed, is_edited
            last.follows_others = not run.work.only_own_writes
        elif not last or last.uid != written.uid:
            name = self._follow(run, written, is_made_here=False)
            made = (c for c in run.work.causes if (c.kind, c.source) == written.target)
            maker = next((cause.writer for cause in made if cause.type == "created"), None)
            name.deleter = _Deleter.OPERATOR
            name.story = f"Those runs delete it, and {maker or UNKNOWN_WRITER} makes it again."
            if last and not (is_timed or is_edited or written.resource.kind.kind in _RUN_TO_AN_END):
                self._count(written, last, name)

    def _count(self, written: Written, last: _Name, name: _Name) -> None:
        is_recent = last.cycles and time.time() - last.cycles.last_at < LONGEST_GAP
        name.cycles = last.cycles if last.cycles and is_recent else Repeats()
        name.cycles.add()
        self._cycling.add(written.target)

    def ran(self, run: Run, pending: Work | None) -> None:
        for cause in run.work.causes:
            if cause.type == "deleted" and cause.kind and cause.stamp:
                name = self._names.get((cause.kind, cause.source))
                if name and name.uid == cause.stamp[0]:
                    name.is_noticed = True

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, Kind, _Deleter], dict[Key, tuple[_Name, Repeats]]] = {}
        for kind, key in list(self._cycling):
            name = self._names.get((kind, key))
            cycles = name.cycles if name else None
            is_loop = bool(name and cycles and self._is_loop(name, cycles))
            if (
                not name
                or not cycles
                or cycles.is_over(self.limits.fight_quiet if is_loop else LONGEST_GAP)
            ):
                self._cycling.remove((kind, key))
                self._names.pop((kind, key))
            elif is_loop:
                groups.setdefault((name.subject.controller, kind, name.deleter), {})[key] = (
                    name,
                    cycles,
                )
        self._found = {name.subject for found in groups.values() for name, _ in found.values()}
        for (controller, child, deleter), found in groups.items():
            children = sorted(found)
            first, cycles = found[children[0]]
            kind = self.context.kind_of(first.subject)
            keys = list(dict.fromkeys(found[key][0].subject.key for key in children))
            yield finding(
                "recreate-loop",
                "warning",
                [controller, child, deleter],
                message=f"{named(child, children)} is created and deleted again and again, "
                f"{cycles.times:,} times so far, around the runs of {controller} for "
                f"{named(kind, keys)}. {first.story}",
                fix=_FIXES[deleter],
                since=min(cycles.since for _, cycles in found.values()),
                controllers=[controller],
                kind=kind,
                objects=keys,
                paths=["metadata.ownerReferences"] * (deleter is _Deleter.COLLECTOR),
                writers=[f"{self.context.operator}/{controller}"],
                related=[identity(child, *key) for key in children],
            )

    def _is_loop(self, name: _Name, cycles: Repeats) -> bool:
        limits = self.limits
        is_evident = name.deleter in (_Deleter.COLLECTOR, _Deleter.TTL)
        is_quick = (cycles.last_at - cycles.since) / cycles.times <= limits.recreation_life
        needed = limits.recreations * (1 if is_evident or is_quick else 2)
        return cycles.reached(needed, limits.recreations_for)
