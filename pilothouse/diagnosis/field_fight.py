"""`field-fight`: two writers keep undoing each other's value of one field."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change, version_number
from pilothouse.client.journal import bounded_paths
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import LONGEST_GAP
from pilothouse.kube.diff import Path, digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.records import MAX_PATHS
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, named

_PATHS = 2 * MAX_PATHS
_MOVES = 16


@dataclass(slots=True)
class _Move:
    at: float
    before: int
    after: int
    writer: str | None
    stamp: tuple[str, str] | None


@dataclass(slots=True)
class _Watched:
    informer: Informer
    key: Key
    version: int
    reported_by: Informer  # of that version
    moves: dict[Path, list[_Move]] = field(default_factory=dict)


class FieldFights(Detector):
    code = "field-fight"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._prefix = f"{context.operator}/"
        self._objects: FairTable[str, _Watched] = FairTable(MOST_FOLLOWED)  # by uid
        # By uid and path, the time since which the field's values have been returning.
        self._suspects: FairTable[tuple[str, Path], float] = FairTable(MOST_FOLLOWED)

    def changed(self, informer: Informer, change: Change) -> None:
        entry = change.entry
        if change.event == "deleted":
            self._objects.pop(entry.uid)
        if change.event != "updated":
            return
        version, owner = version_number(entry.version), (informer.kind, change.writer)
        if (watched := self._objects.get(entry.uid)) is None:
            # Most objects change once and then rest, so it takes a second change to be compared.
            watched = _Watched(informer, entry.key, version, informer)
            self._objects.put(entry.uid, watched, owner=owner)
            return
        if watched.reported_by is not informer and version <= watched.version:
            return  # another informer of the kind has told us already
        watched.version, watched.reported_by, now = version, informer, time.time()
        for path in change.paths[:MAX_PATHS]:
            before, after = digest(change.old, path), digest(change.new, path)
            moves = watched.moves[path] = watched.moves.pop(path, [])[1 - _MOVES :]
            has_returned, suspect = moves and moves[-1].before == after, (entry.uid, path)
            if (
                has_returned
                and suspect not in self._suspects
                and self._suspects.has_room_for(owner)
            ):
                self._suspects.put(suspect, now, owner=owner)
            moves.append(_Move(now, before, after, change.writer, change.stamp))
        for path in list(watched.moves)[:-_PATHS]:
            del watched.moves[path]

    def findings(self) -> Iterator[Finding]:
        # One line for a pair of writers, however many fields and objects they fight over.
        groups: dict[tuple[Kind, tuple[str, ...]], list[tuple[_Watched, Path, float]]] = {}
        for (uid, path), since in self._suspects.items():
            watched = self._objects.get(uid)
            moves = watched.moves.get(path, []) if watched else []
            if not watched or not self._is_recent(moves):
                self._suspects.pop((uid, path))
            elif writers := self._fighting_writers(moves, since):
                groups.setdefault((watched.informer.kind, writers), []).append(
                    (watched, path, since)
                )

        for (kind, writers), fights in groups.items():
            keys = sorted({watched.key for watched, _, _ in fights})
            paths = sorted(bounded_paths(list({path for _, path, _ in fights}))[0])
            ours = [
                name.removeprefix(self._prefix) for name in writers if name.startswith(self._prefix)
            ]
            watchers = sorted({subscriber.name for subscriber in fights[0][0].informer.subscribers})
            yield finding(
                "field-fight",
                "warning",
                [kind, *writers],
                message=f"{listed(writers)} keep undoing each other's value of {listed(paths)} on "
                f"{named(kind, keys)}.",
                fix="Let one of them own the field, and have the other leave it out of what it "
                "writes. `apply(..., force=False)` raises FieldConflict instead of taking it back.",
                since=min(since for _, _, since in fights),
                controllers=ours or watchers,
                kind=kind,
                objects=keys,
                paths=paths,
                writers=writers,
            )

    def _is_recent(self, moves: list[_Move]) -> bool:
        """A slow fight, such as with a GitOps tool's sync, is over after a longer silence."""
        times = [later.at for earlier, later in pairwise(moves) if earlier.before == later.after]
        if not times:
            return False
        gaps = [later - earlier for earlier, later in pairwise(times)]
        # Until a fight has shown its pace, it may be a slow one.
        pace = max(gaps) if len(times) >= self.limits.fight_returns else LONGEST_GAP
        return time.time() - times[-1] < max(self.limits.fight_quiet, min(3 * pace, LONGEST_GAP))

    def _fighting_writers(self, moves: list[_Move], since: float) -> tuple[str, ...]:
        if len(moves) <= self.limits.fight_returns or moves[-1].at - since < self.limits.fight_for:
            return ()
        # Managed fields do not tell who removed a field. Our journals tell if we did, though not
        # yet for the newest move, whose write may be unanswered.
        for move in moves[:-1]:
            move.writer = move.writer or self._own_writer(move.stamp) or UNKNOWN_WRITER
        pairs = [
            tuple(sorted((clip(earlier.writer, 200), clip(later.writer, 200))))
            for earlier, later in pairwise(moves)
            if earlier.before == later.after and earlier.writer and later.writer
            if self._are_different(earlier.writer, later.writer)
        ]
        if len(pairs) < self.limits.fight_returns:
            return ()
        return max(sorted(pairs), key=pairs.count)

    def _own_writer(self, stamp: tuple[str, str] | None) -> str | None:
        activities = self.context.controllers.values()
        return next((each.field_manager for each in activities if stamp and each.made(stamp)), None)

    def _are_different(self, one: str, other: str) -> bool:
        if UNKNOWN_WRITER in (one, other):
            # An outsider may be removing what it added itself.
            return one.startswith(self._prefix) or other.startswith(self._prefix)
        return one != other
