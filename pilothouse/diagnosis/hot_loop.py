"""`hot-loop`: a controller's own writes keep triggering it.

The evidence is a run that only its own writes asked for, and that changed something again. A
healthy controller soon makes a run that changes nothing, which ends the chain.
"""

import time
from collections.abc import Iterator

from pilothouse.cache.store import Change
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.chain import Chain, Place, marks_of, places_of
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.kube.kind import Key
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed, named

_IDLE = 5  # a chain whose next link has not come by then is over
_FIX_NAMES = (
    "Give children fixed names and `apply` them, so that a second run finds them as it wants them."
)
_FIX_VALUES = (
    "Write only what follows from the object's state: no current time, counter or random value. "
    "Make a secret once, and read it back. `set_condition` keeps lastTransitionTime still. For a "
    "heartbeat in the status, filter with `when=generation_changed`."
)


class HotLoops(Detector):
    code = "hot-loop"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._chains: dict[Subject, Chain] = {}  # only of objects that are being run

    def triggered(self, subject: Subject, cause: Cause, change: Change) -> None:
        if (chain := self._chains.get(subject)) is None:
            return
        if cause.own_write or cause.writer is None:
            chain.note(cause, change)
        if not cause.own_write:
            cause.echo = self._is_echo(subject, chain, cause, change)

    def _is_echo(self, subject: Subject, chain: Chain, cause: Cause, change: Change) -> bool:
        """Whether another writer's change is only a reaction to the chain's own writes."""
        if cause.type != "updated" or any(place in chain.places for place in places_of(cause)):
            return False  # the latter is a fight
        if self.context.is_ours(cause.writer):
            # A sister controller that writes the time whenever we do.
            return not chain.remember(marks_of(change))
        # The child's own controller, such as a Deployment's, reporting on what we wrote.
        is_report = all(p.startswith(("status.", "metadata.annotations")) for p in cause.paths)
        child = cause.kind, cause.source
        is_child = child != (self.context.kind_of(subject), subject.key)
        return is_report and is_child and any(place[:2] == child for place in chain.places)

    def ran(self, run: Run, pending: Work | None) -> None:
        if run.is_aside:
            return
        causes, later = run.work.causes, pending.causes if pending else []
        chain, changed = self._chains.get(run.subject), bool(run.journal.changes)
        if changed and any(cause.own_write or cause.echo for cause in causes):
            chain = chain or self._chains.setdefault(run.subject, Chain(self.limits))
            if all(cause.own_write or cause.echo for cause in (*causes, *later)):
                chain.extend(causes, run.journal.writes.items)
            else:  # what it wrote may answer the other cause, so this run proves nothing
                chain.skip(causes)
        elif chain and not any(cause.own_write for cause in later):
            # Someone's edit can slip in between a write and its event.
            slipped_in = changed and chain.is_hot and time.monotonic() - chain.last_at < _IDLE
            if not slipped_in:
                self.forget(run.subject)

    def forget(self, subject: Subject) -> None:
        self._chains.pop(subject, None)

    def slows(self, subject: Subject) -> bool:
        return subject in self._chains and self._chains[subject].is_hot

    def findings(self) -> Iterator[Finding]:
        groups: dict[tuple[str, tuple[str, ...]], list[Key]] = {}
        for subject, chain in sorted(self._chains.items()):
            queue = self.context.controllers[subject.controller].queue
            if not queue.is_busy(subject.key) and time.monotonic() - chain.last_at > _IDLE:
                self.forget(subject)
            elif chain.is_hot:
                changes = {self._describe(subject, place) for place in chain.busiest_places()}
                groups.setdefault((subject.controller, (*sorted(changes),)), []).append(subject.key)
        for (name, described), keys in groups.items():
            first = Subject(name, keys[0])
            kind, places = self.context.kind_of(first), self._chains[first].busiest_places()
            yield finding(
                "hot-loop",
                "warning",
                [name, *described],
                message=f"{name} keeps triggering itself on {named(kind, keys)}: each run "
                f"{listed(described)}, which starts the next. {self.context.slowing(name)}",
                fix=_FIX_VALUES if all(place.path for place in places) else _FIX_NAMES,
                since=min(self._chains[Subject(name, key)].total.since for key in keys),
                controllers=[name],
                kind=kind,
                objects=keys,
                paths=sorted({place.path for place in places if place.path}),
                writers=[f"{self.context.operator}/{name}"],
            )

    def _describe(self, subject: Subject, place: Place) -> str:
        if not place.path:
            return f"creates or deletes a {place.kind.kind}"
        is_child = (place.kind, place.source) != (self.context.kind_of(subject), subject.key)
        return f"changes {place.path}" + (f" of its {place.kind.kind}" if is_child else "")
