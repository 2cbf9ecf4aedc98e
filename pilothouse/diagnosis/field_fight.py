"""`field-fight`: two writers keep undoing each other's value of one field."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change, version_number
from pilothouse.client.journal import bounded_paths
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import QUICK, REPEATS
from pilothouse.kube.diff import Path, digest
from pilothouse.kube.kind import Key
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, named

_FIX = "Let one of them own the field, and have the other leave it out of what it writes."


@dataclass(slots=True)
class _Write:
    """One change to an object, with what is known of who made it."""

    uid: str
    at: float
    # The field manager. It is None for a removal, which managed fields do not record.
    name: str | None
    stamp: tuple[str, str] | None
    ours: str | None = None  # The field manager of our controller that made it, if one did.


class _Edit(NamedTuple):
    write: _Write
    replaced: int  # A digest of the value that the field had before.


class _Undo(NamedTuple):
    path: Path
    undone: _Write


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
        self._recent: deque[tuple[_Write, list[_Undo]]] = deque()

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
        self._read_journals()
        write = _Write(entry.uid, self.clock.now(), change.writer, change.stamp)
        unclear: list[_Undo] = []
        for path in change.paths[:MAX_PATHS]:
            last = obj.last_edits.pop(path, None)
            obj.last_edits[path] = _Edit(write, digest(change.old, path))
            if last is None or last.replaced != digest(change.new, path):
                continue
            if write.name and last.write.name and write.name != last.write.name:
                self._count(entry.uid, path, (write.name, last.write.name))
            else:
                unclear.append(_Undo(path, last.write))
        self._recent.append((write, unclear))
        for path in list(obj.last_edits)[: -2 * MAX_PATHS]:
            del obj.last_edits[path]

    def _read_journals(self) -> None:
        """Identify this operator's writes, and count the undos whose writers were unclear.

        Each write is examined only after a short delay, because a watch can deliver a change before
        the response to its request is recorded.
        """
        while self._recent and self.clock.since(self._recent[0][0].at) >= QUICK:
            write, undos = self._recent.popleft()
            write.ours = self._own_writer(write.stamp)
            for path, undone in undos:
                writers = _describe(write, undone), _describe(undone, write)
                # Two outside writers with one name cannot be told from a single writer that undoes
                # its own change.
                if writers[0] != writers[1] and any(map(self.context.is_ours, writers)):
                    self._count(write.uid, path, writers)

    def _own_writer(self, stamp: tuple[str, str] | None) -> str | None:
        """Return the field manager of our controller that made the change, or may have made it.

        Without the doubtful writes, a controller could seem to fight with itself.
        """
        controllers = self.context.controllers.values()
        possible = (each.field_manager for each in controllers if stamp in each.possible_changes)
        return self.context.own_writer(stamp) or next(possible, None)

    def _count(self, uid: str, path: Path, pair: tuple[str, str]) -> None:
        if uid not in self._objects:
            return
        writers = tuple(sorted(clip(each, 200) for each in pair))
        fight, owner = _Fight(uid, path, writers), (self._objects[uid].informer.kind, writers)
        if fight not in self._undos and self._undos.has_room_for(owner):
            # Three manual edits that are each reverted make five undos, which is not yet a fight.
            self._undos.put(fight, Repeats(self.clock, REPEATS + 1), owner=owner)
        if undos := self._undos.get(fight):
            undos.add_or_restart()

    def findings(self) -> Iterator[Finding]:
        self._read_journals()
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
            controllers = self.context.controllers_among(ours or watchers)
            yield finding(
                "field-fight",
                "warning",
                [kind, *writers],
                message=f"{listed(writers)} keep undoing each other's value of {listed(paths)} on "
                f"{named(kind, keys)}.",
                fix=self._fix(controllers, paths),
                since=min(self._undos[each].since for each in fights),
                controllers=controllers,
                kind=kind,
                objects=keys,
                paths=paths,
                writers=writers,
            )

    def _fix(self, controllers: list[str], paths: list[str]) -> str:
        if any(path.startswith("metadata.finalizers") for path in paths):
            for name in controllers:
                if fix := self.context.controllers[name].fixes.get("finalizer-fight"):
                    return fix
        return _FIX


def _describe(write: _Write, other: _Write) -> str:
    """Name the writer of `write`, where the two writes share a field manager or lack one."""
    if write.ours:
        return write.ours
    if write.name and other.ours and write.name in (other.name, other.ours):
        return f"another writer named {write.name}"
    return write.name or UNKNOWN_WRITER
