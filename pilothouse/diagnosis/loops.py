"""`hot-loop` and `spinning`: runs keep triggering the next run, and make no progress.

The detectors here decide which steps belong to one series. `WriteSeries` judges the series.
"""

from collections.abc import Iterable, Iterator

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.controller.series import MIN_INTERVAL
from pilothouse.diagnosis.detector import MAX_TRACKED, Detector, DiagnosisContext
from pilothouse.diagnosis.progress import Place, WriteSeries
from pilothouse.diagnosis.thresholds import LASTING, QUICK, SOON
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, named

_LONGEST_SPIN = 0.25  # In seconds. A longer run may be doing work that the manager cannot see.
_FIX_CHILDREN = (
    "Have a run keep the children that an earlier run made, and `apply` them without deleting them."
)
_FIX_VALUES = (
    "Write only what follows from the object's state: no current time or random value. Make a "
    "secret once, and read it back. `set_condition` keeps lastTransitionTime still. For a "
    "heartbeat in the status, filter with `when=generation_changed`."
)


class _RunLoops(Detector):
    """Keeps a series for each object whose runs are asking for more runs."""

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._series: FairTable[ObjectRef, WriteSeries] = FairTable(MAX_TRACKED)

    def wrote(self, run: Run, written: Written) -> None:
        if series := self._series.get(run.ref):
            series.note_write(written)

    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        # This adds the writes of the operator's other controllers, and writes to subresources.
        if (series := self._series.get(ref)) is None or cause.kind is None:
            return
        is_ours = self.context.is_ours(cause.writer) and not self._is_report(ref, cause)
        if cause.own_write or is_ours:
            series.note_change(cause.kind, change)

    def forget(self, ref: ObjectRef) -> None:
        self._series.pop(ref)

    def _continue(self, ref: ObjectRef) -> WriteSeries | None:
        """Return the object's series, and start one if there is room for it."""
        if ref not in self._series and self._series.has_room_for(ref.controller):
            self._series.put(ref, WriteSeries(self.clock), owner=ref.controller)
        return self._series.get(ref)

    def _is_report(self, ref: ObjectRef, cause: Cause) -> bool:
        """Return whether the change only touches another object's status or annotations.

        A Deployment's controller makes such a change when it acts on a new spec.
        """
        return (cause.kind, cause.source) != self.context.object_of(ref) and all(
            path.startswith(("status.", "metadata.annotations")) for path in cause.paths
        )


class HotLoops(_RunLoops):
    """Finds objects whose runs keep triggering themselves through their own writes.

    A healthy controller soon has a run that changes nothing, which ends the series.
    """

    code = "hot-loop"

    def ran(self, run: Run, pending: Work | None) -> None:
        if run.is_background:
            return
        causes, later = run.work.causes, pending.causes if pending else []
        series = self._series.get(run.ref)
        if run.journal.changes and any(self._is_own(run.ref, each) for each in causes):
            # A run that another writer also triggered is not counted, as it may have had real work.
            counts = all(self._is_own(run.ref, each) for each in (*causes, *later))
            if series := self._continue(run.ref):
                series.add_triggers(_places(each for each in causes if each.own_write), int(counts))
                if counts:
                    series.end_step()
        elif series and not any(cause.own_write for cause in later):
            # A run for someone's edit can come between a looping write and its watch event.
            is_interrupted = run.journal.changes and series.is_loop and series.steps.silence < SOON
            if not is_interrupted:
                self.forget(run.ref)

    def _is_own(self, ref: ObjectRef, cause: Cause) -> bool:
        """Return whether the cause is the controller's own write, or only a reaction to one."""
        series = self._series.get(ref)
        if cause.own_write or series is None:
            return cause.own_write
        if cause.type != "updated" or not series.triggers.keys().isdisjoint(_places([cause])):
            return False  # Two writers of one field are reported as a `field-fight` instead.
        is_written = any(place[:2] == (cause.kind, cause.source) for place in series.triggers)
        return self.context.is_ours(cause.writer) or (is_written and self._is_report(ref, cause))

    def findings(self) -> Iterator[Finding]:
        loops: dict[ObjectRef, WriteSeries] = {}
        for ref, series in sorted(self._series.items()):
            queue = self.context.controllers[ref.controller].queue
            if not queue.is_busy(ref.key) and series.steps.silence > SOON:
                self.forget(ref)
            elif series.is_loop and series.main_triggers():
                loops[ref] = series
        groups = group_by(loops, lambda each: (each.controller, self._describe(each, loops[each])))
        for (name, changes), refs in groups.items():
            paths = {place.path for place in loops[refs[0]].main_triggers()}
            yield self.finding_about(
                refs,
                changes,
                message=f"{name} keeps triggering itself on {self.context.name(*refs)}: each "
                f"run {listed(changes)}, which starts the next.",
                fix=_FIX_CHILDREN if "" in paths else _FIX_VALUES,
                since=min(loops[each].without_progress.since for each in refs),
                paths=sorted(paths - {""}),
                is_writer=True,
            )

    def _describe(self, ref: ObjectRef, series: WriteSeries) -> tuple[str, ...]:
        changes = set()
        for kind, key, path in series.main_triggers():
            where = "" if (kind, key) == self.context.object_of(ref) else f" of its {kind.kind}"
            changes.add(f"changes {path}{where}" if path else f"creates or deletes a {kind.kind}")
        return tuple(sorted(changes))


class Spinning(_RunLoops):
    code = "spinning"

    def ran(self, run: Run, pending: Work | None) -> None:
        if run.outcome == "stale":
            return
        is_brief = self.clock.since(run.started_at) <= _LONGEST_SPIN
        if run.asked_delay is None or run.asked_delay >= MIN_INTERVAL or run.next_run is None:
            self.forget(run.ref)
        elif is_brief and (series := self._continue(run.ref)):
            series.end_step()
        elif (series := self._series.get(run.ref)) and series.steps.silence >= QUICK:
            self.forget(run.ref)  # A shorter stall between two brief runs does not end a spin.

    def findings(self) -> Iterator[Finding]:
        spins = {ref: each.without_progress for ref, each in self._series.items() if each.is_loop}
        for name, refs in group_by(sorted(spins), lambda each: each.controller).items():
            rate = sum(spins[each].times / self.clock.since(spins[each].since) for each in refs)
            yield self.finding_about(
                refs,
                [],
                message=f"{name} spins on {self.context.name(*refs)}: every run asks for the next "
                f"within {MIN_INTERVAL:g} s, which has made {rate:,.1f} runs a second.",
                fix="Wait longer, in Requeue, RetryError or the controller's `period`. To wait for "
                "another object, watch it: its change starts a run.",
                since=min(spins[each].since for each in refs),
            )


class _ObservedSeries(WriteSeries):
    writers: dict[str, str]  # The latest known writer of each path.


class ObservedHotLoops(Detector):
    """Finds hot loops in observed objects. They have no runs, so it counts rapid writes instead."""

    code = "hot-loop"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._changed_at: FairTable[tuple[Kind, Key], float] = FairTable(MAX_TRACKED)
        self._series: FairTable[tuple[Kind, Key], _ObservedSeries] = FairTable(MAX_TRACKED)

    def changed(self, informer: Informer, change: Change) -> None:
        if change.event != "updated" or not self.context.is_observed_write(informer, change):
            return
        obj, owner = (informer.kind, change.entry.key), (informer.kind, change.writer)
        series, changed_at = self._series.get(obj), self._changed_at.get(obj)
        self._changed_at.put(obj, self.clock.now(), owner=owner)
        paths, writer = bounded_paths(change.paths)[0], clip(change.writer or "", 200)
        writers = series.writers if series and len(series.writers) < MAX_TRACKED else {}
        is_fight = writer and any(writers.get(path, writer) != writer for path in paths)
        if changed_at is None or self.clock.since(changed_at) >= _longest_gap(series) or is_fight:
            self._series.pop(obj)
        elif paths and (series or self._series.has_room_for(owner)):
            series = series or self._series.put(obj, _ObservedSeries(self.clock), owner=owner)
            series.writers = writers | dict.fromkeys(paths if writer else (), writer)
            series.note_change(informer.kind, change)
            series.add_triggers(Place(*obj, path) for path in paths)
            series.end_step()

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[Kind, tuple[str, ...], tuple[str, ...]], list[Key]] = {}
        for (kind, key), series in self._series.items():
            if series.steps.silence >= _longest_gap(series):
                self._series.pop((kind, key))
            elif series.is_loop:
                paths = tuple(sorted(place.path for place in series.main_triggers()))
                known = sorted({series.writers[path] for path in paths if path in series.writers})
                groups.setdefault((kind, paths, tuple(known)), []).append(key)
        for (kind, paths, writers), keys in groups.items():
            keys.sort()
            writes = self._series[kind, keys[0]].without_progress
            yield finding(
                "hot-loop",
                "warning",
                ["observed", kind, *paths],
                message=f"{listed(paths)} of {named(kind, keys)} has been rewritten "
                f"{writes.times:,} times in quick succession by "
                f"{listed(writers) or UNKNOWN_WRITER}, with no sign of progress.",
                fix="If each write triggers the next, have that operator write the field only "
                "when something has changed. Or have it ignore changes to the status, as "
                "controller-runtime's GenerationChangedPredicate does.",
                since=writes.since,
                kind=kind,
                objects=keys,
                paths=paths,
                writers=writers,
            )


def _longest_gap(series: WriteSeries | None) -> float:
    """Return the seconds without a write that end an observed series.

    A known loop is allowed a longer gap, so that a brief stall does not resolve its finding.
    """
    return LASTING if series and series.is_loop else QUICK


def _places(causes: Iterable[Cause]) -> set[Place]:
    return {Place(c.kind, c.source, path) for c in causes if c.kind for path in c.paths or [""]}
