"""`not-converging`: an observed object's status stays behind its spec, or stays not ready."""

from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.thresholds import OVERDUE
from pilothouse.kube.convergence import progress_of
from pilothouse.kube.kind import Key, Object, is_terminating
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named, span

_BEHIND, _UNREADY = "status.observedGeneration", "status.conditions"
_WAITS = {_BEHIND: OVERDUE / 2, _UNREADY: OVERDUE}
_TEXTS = {
    _BEHIND: (
        "The operator of {objects} has not reported on its latest spec for at least {time}: "
        "observedGeneration stays behind the generation.",
        "Check that the operator is running, holds its Lease, and watches this namespace. Then "
        "look in its log for errors about the object.",
    ),
    _UNREADY: (
        "The Ready condition of {objects} has been False for at least {time}.",
        "`kubectl describe` shows the condition's reason and message, which Pilothouse does not "
        "keep.",
    ),
}


class _Lag(NamedTuple):
    observed: int | None  # The wait starts again when this moves.
    since: dict[str, float]  # When each symptom began, by its path.
    known_flags: frozenset[str]  # The flags that were on when its operator last reported on it.


class NotConverging(Detector):
    code = "not-converging"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._lags: dict[Informer, dict[Key, _Lag]] = {}

    def changed(self, informer: Informer, change: Change) -> None:
        if informer in self.context.observed:
            new = None if change.event == "deleted" else change.new
            self._note(self._lags_of(informer), change.entry.key, change.old, new)

    def _lags_of(self, informer: Informer) -> dict[Key, _Lag]:
        if informer not in self._lags:
            # A controller may have listed the kind before it came to be observed.
            lags = self._lags[informer] = {}
            for entry in informer.entries():
                self._note(lags, entry.key, {}, entry.load())
        return self._lags[informer]

    def _note(self, lags: dict[Key, _Lag], key: Key, old: Object, new: Object | None) -> None:
        earlier, now = lags.pop(key, _Lag(None, {}, frozenset())), self.clock.now()
        if new is None or is_terminating(new):
            return
        progress, since, known = progress_of(new), {}, earlier.known_flags
        if progress.is_behind:
            known = _flags(old) if old and not progress_of(old).is_behind else known
            # A flag that has been turned on since then may tell the operator to leave it alone.
            if _flags(new) <= known:
                has_moved = earlier.observed != progress.observed
                since[_BEHIND] = now if has_moved else earlier.since.get(_BEHIND, now)
        if progress.is_ready is False:
            changed_at = min(progress.ready_changed_at or now, now)
            since[_UNREADY] = earlier.since.get(_UNREADY, changed_at)
        if since or progress.is_behind:
            lags[key] = _Lag(progress.observed, since, known)

    def findings(self) -> Iterator[Finding]:
        for informer in self.context.observed:
            groups: dict[str, list[tuple[float, Key]]] = {}
            for key, lag in self._lags_of(informer).items() if not informer.faults() else ():
                for path, since in lag.since.items():
                    if self.clock.since(since) >= _WAITS[path]:
                        groups.setdefault(path, []).append((since, key))
                        break
            for path, found in groups.items():
                found.sort()
                keys, (message, fix) = [key for _, key in found], _TEXTS[path]
                shortest = span(self.clock.since(found[-1][0]))
                yield finding(
                    "not-converging",
                    "warning",
                    [informer.kind, path],
                    message=message.format(objects=named(informer.kind, keys), time=shortest),
                    fix=fix,
                    since=found[0][0],
                    kind=informer.kind,
                    objects=keys,
                    paths=[path],
                )


def _flags(obj: Object) -> frozenset[str]:
    """Return the fields of the spec that are `true`, whatever they are called."""
    spec = obj.get("spec")
    fields = spec.items() if isinstance(spec, dict) else ()
    return frozenset(name for name, value in fields if value is True)
