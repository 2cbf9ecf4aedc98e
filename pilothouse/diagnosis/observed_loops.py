"""`hot-loop` and `recreate-loop` for observed kinds, where no run shows why a write was made."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.controller.causes import cause_of
from pilothouse.diagnosis.chain import Chain
from pilothouse.diagnosis.detector import MOST_FOLLOWED, Detector, DiagnosisContext
from pilothouse.diagnosis.evidence import Repeats
from pilothouse.diagnosis.owners import why_collected
from pilothouse.kube.kind import Key, Kind
from pilothouse.registry.repeats import group_by
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.text import UNKNOWN_WRITER
from pilothouse.reports.wording import listed, named

_HEARTBEATS = ("Lease", "Event")  # kinds that exist to be rewritten


def _is_foreign(context: DiagnosisContext, informer: Informer, change: Change) -> bool:
    """The detectors that follow runs say more of what this operator writes."""
    if informer not in context.observed or informer.kind.kind in _HEARTBEATS:
        return False
    stamp = change.stamp if change.event != "deleted" else None
    is_made = any(stamp and each.made(stamp) for each in context.controllers.values())
    return change.is_one_write and not (is_made or context.is_ours(change.writer))


@dataclass(slots=True)
class _Burst:
    chain: Chain
    writers: dict[str, str] = field(default_factory=dict)  # the latest known, by path


class ObservedHotLoops(Detector):
    code = "hot-loop"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._changed_at: FairTable[tuple[Kind, Key], float] = FairTable(MOST_FOLLOWED)
        self._bursts: FairTable[tuple[Kind, Key], _Burst] = FairTable(MOST_FOLLOWED)

    def changed(self, informer: Informer, change: Change) -> None:
        if change.event != "updated" or not _is_foreign(self.context, informer, change):
            return
        slot, now = (informer.kind, change.entry.key), time.monotonic()
        burst, changed_at = self._bursts.get(slot), self._changed_at.get(slot)
        owner = informer.kind, change.writer
        self._changed_at.put(slot, now, owner=owner)
        if changed_at is None or now - changed_at > self._patience(burst):
            self._bursts.pop(slot)
            return
        if burst is None and not self._bursts.has_room_for(owner):
            return
        burst = burst or self._bursts.put(slot, _Burst(Chain(self.limits)), owner=owner)
        cause = replace(cause_of(change, informer.kind, ""), own_write=True)
        if writer := cause.writer:
            if any(burst.writers.get(path, writer) != writer for path in cause.paths):
                burst.chain = Chain(self.limits)  # two writers of one field are a fight
            earlier = burst.writers if len(burst.writers) < MOST_FOLLOWED else {}
            burst.writers = earlier | dict.fromkeys(cause.paths, writer)
        if cause.paths:
            burst.chain.note(cause, change)
            burst.chain.extend([cause], ())

    def _patience(self, burst: _Burst | None) -> float:
        return self.limits.fight_quiet if burst and burst.chain.is_hot else self.limits.observed_gap

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[Kind, tuple[str, ...], tuple[str, ...]], list[Key]] = {}
        for (kind, key), burst in self._bursts.items():
            if time.monotonic() - burst.chain.last_at > self._patience(burst):
                self._bursts.pop((kind, key))
            elif burst.chain.is_hot:
                paths = tuple(sorted(place.path for place in burst.chain.busiest_places()))
                known = sorted({burst.writers[path] for path in paths if path in burst.writers})
                groups.setdefault((kind, paths, tuple(known)), []).append(key)
        for (kind, paths, writers), keys in groups.items():
            keys.sort()
            total = self._bursts[kind, keys[0]].chain.total
            yield finding(
                "hot-loop",
                "warning",
                ["observed", kind, *paths],
                message=f"{listed(paths)} of {named(kind, keys)} has been rewritten "
                f"{total.times:,} times in quick succession by "
                f"{listed(writers) or UNKNOWN_WRITER}, with no sign of progress. Most likely each "
                "write triggers the next.",
                fix="Have that operator write the field only when something has changed, or "
                "ignore changes to the status, as with controller-runtime's "
                "GenerationChangedPredicate.",
                since=total.since,
                kind=kind,
                objects=keys,
                paths=paths,
                writers=writers,
            )


@dataclass(slots=True)
class _Name:
    cycles: Repeats
    maker: str | None = None
    fault: str = ""


class ObservedRecreateLoops(Detector):
    code = "recreate-loop"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._made_at: FairTable[tuple[Kind, Key], float] = FairTable(MOST_FOLLOWED)
        self._names: FairTable[tuple[Kind, Key], _Name] = FairTable(MOST_FOLLOWED)

    def changed(self, informer: Informer, change: Change) -> None:
        if change.event != "created" or not _is_foreign(self.context, informer, change):
            return
        slot, now = (informer.kind, change.entry.key), time.monotonic()
        made_at, owner = self._made_at.get(slot), (informer.kind, change.writer)
        # A name that comes back more slowly may be a recurring job's.
        if made_at is not None and now - made_at <= 2 * self.limits.recreation_life:
            name = self._names.get(slot) or self._names.put(slot, _Name(Repeats()), owner=owner)
            name.cycles.add()
            name.maker = change.writer
            name.fault = why_collected(change.new, None, self.context.connection.cache)
        self._made_at.put(slot, now, owner=owner)

    def findings(self) -> Iterator[Finding]:
        limits, loops = self.limits, []
        for slot, name in self._names.items():
            is_loop = name.cycles.reached(limits.recreations, limits.recreations_for)
            if name.cycles.is_over(limits.fight_quiet if is_loop else 2 * limits.recreation_life):
                self._names.pop(slot)
            elif is_loop:
                loops.append((*slot, name))
        for (kind, maker), alike in group_by(loops, lambda each: (each[0], each[2].maker)).items():
            alike.sort(key=lambda each: each[1])
            keys, first = [key for _, key, _ in alike], alike[0][2]
            deleter = (
                f"The garbage collector most likely deletes it: {first.fault}."
                if first.fault
                else "Who deletes it is unknown: Kubernetes does not record that."
            )
            yield finding(
                "recreate-loop",
                "warning",
                ["observed", kind, maker],
                message=f"{named(kind, keys)} is deleted and made again by "
                f"{maker or UNKNOWN_WRITER}, {first.cycles.times:,} times so far. {deleter}",
                fix="Check its owner references, which cannot cross namespaces. The cluster's "
                "audit log names the deleter.",
                since=min(name.cycles.since for _, _, name in alike),
                kind=kind,
                objects=keys,
                writers=[maker] if maker else [],
            )
