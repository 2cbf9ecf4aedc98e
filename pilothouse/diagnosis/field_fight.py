"""`field-fight`: two writers keep undoing each other's value of one field."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change, version_number
from pilothouse.client.journal import bounded_paths
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import REPEATS
from pilothouse.kube.diff import Path, digest
from pilothouse.kube.kind import Key
from pilothouse.registry.repeats import group_by
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, named


@dataclass(slots=True)
class _Edit:
    replaced: int  # A digest of the value that the field had before.
    writer: str | None
    stamp: tuple[str, str] | None
    undoes: str | None = None  # The writer whose edit this one has reverted.


@dataclass(slots=True)
class _Tracked:
    informer: Informer  # The first informer to report the object.
    key: Key
    version: int
    reported_by: Informer  # The informer that reported that version.
    last_edits: dict[Path, _Edit] = field(default_factory=dict)


class _Fight(NamedTuple):
    uid: str
    path: Path
    writers: tuple[str, ...]


class FieldFights(Detector):
    code = "field-fight"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._objects: FairTable[str, _Tracked] = FairTable(MAX_TRACKED)  # By uid.
        self._undos: FairTable[_Fight, Repeats] = FairTable(MAX_TRACKED)

    def changed(self, informer: Informer, change: Change) -> None:
        entry = change.entry
        if change.event == "deleted":
            self._objects.pop(entry.uid)
        if change.event != "updated":
            return
        version = version_number(entry.version)
        if (obj := self._objects.get(entry.uid)) is None:
            # Most objects change only once, so comparing starts with the second change.
            obj = _Tracked(informer, entry.key, version, informer)
            self._objects.put(entry.uid, obj, owner=(informer.kind, change.writer))
            return
        if obj.reported_by is not informer and version <= obj.version:
            return  # Another informer of the kind has reported this change already.
        obj.version, obj.reported_by = version, informer
        for path in change.paths[:MAX_PATHS]:
            last = obj.last_edits.pop(path, None)
            if last and not last.writer:
                # Managed fields do not say who removed a field. By now our journals say if we did.
                last.writer = self.context.own_writer(last.stamp) or UNKNOWN_WRITER
                self._count(entry.uid, path, last)
            edit = _Edit(digest(change.old, path), change.writer, change.stamp)
            if last and last.replaced == digest(change.new, path):
                edit.undoes = last.writer
            obj.last_edits[path] = edit
            self._count(entry.uid, path, edit)
        for path in list(obj.last_edits)[: -2 * MAX_PATHS]:
            del obj.last_edits[path]

    def _count(self, uid: str, path: Path, edit: _Edit) -> None:
        if not edit.writer or not edit.undoes or edit.writer == edit.undoes:
            return
        writers = tuple(sorted((clip(edit.writer, 200), clip(edit.undoes, 200))))
        if UNKNOWN_WRITER in writers and not any(map(self.context.is_ours, writers)):
            return  # An outside writer may be removing what it added itself.
        fight, owner = _Fight(uid, path, writers), (self._objects[uid].informer.kind, writers)
        if fight not in self._undos and self._undos.has_room_for(owner):
            # Three reverted hand edits are five undos, and are not yet a fight.
            self._undos.put(fight, Repeats(self.clock, REPEATS + 1), owner=owner)
        if undos := self._undos.get(fight):
            undos.add_or_restart()

    def findings(self) -> Iterator[Finding]:
        found: dict[_Fight, _Tracked] = {}
        for fight, undos in self._undos.items():
            if undos.is_over or fight.uid not in self._objects:
                self._undos.pop(fight)
            elif undos.is_established:
                found[fight] = self._objects[fight.uid]
        # Two writers get one finding, however many fields and objects they fight over.
        groups = group_by(found, lambda each: (found[each].informer.kind, each.writers))
        for (kind, writers), fights in groups.items():
            keys = sorted({found[each].key for each in fights})
            paths = sorted(bounded_paths(list({each.path for each in fights}))[0])
            ours = [name.partition("/")[2] for name in writers if self.context.is_ours(name)]
            watchers = {subscriber.name for subscriber in found[fights[0]].informer.subscribers}
            yield finding(
                "field-fight",
                "warning",
                [kind, *writers],
                message=f"{listed(writers)} keep undoing each other's value of {listed(paths)} on "
                f"{named(kind, keys)}.",
                fix="Let one of them own the field, and have the other leave it out of what it "
                "writes.",
                since=min(self._undos[each].since for each in fights),
                controllers=self.context.controllers_among(ours or watchers),
                kind=kind,
                objects=keys,
                paths=paths,
                writers=writers,
            )
