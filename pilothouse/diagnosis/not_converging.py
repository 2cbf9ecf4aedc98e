"""`not-converging`: an observed object's status stays behind its spec, or stays not ready."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.kube.convergence import progress_of
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import named, span


class _Lag(NamedTuple):
    observed: int | None  # the wait starts again when this moves
    behind_since: float | None
    unready_since: float | None


class NotConverging(Detector):
    code = "not-converging"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self._lags: dict[Informer, dict[Key, _Lag]] = {}

    def changed(self, informer: Informer, change: Change) -> None:
        if informer not in self.context.observed:
            return
        if change.event == "deleted":
            self._of(informer).pop(change.entry.key, None)
        else:
            _note(self._of(informer), change.entry, change.new)

    def _of(self, informer: Informer) -> dict[Key, _Lag]:
        """A controller may have listed the kind before it came to be observed."""
        if informer not in self._lags:
            lags = self._lags[informer] = {}
            for entry in informer.entries():
                _note(lags, entry, entry.load())
        return self._lags[informer]

    def findings(self) -> Iterator[Finding]:
        now, limits = time.time(), self.limits
        for informer in self.context.observed:
            behind, unready = [], []
            for key, lag in self._of(informer).items() if not informer.faults() else ():
                if lag.behind_since and now - lag.behind_since >= limits.behind_for:
                    behind.append((lag.behind_since, key))
                elif lag.unready_since and now - lag.unready_since >= limits.unready_for:
                    unready.append((lag.unready_since, key))
            if behind:
                yield _finding(
                    informer.kind,
                    behind,
                    "status.observedGeneration",
                    "The operator of {objects} has not reported on its latest spec for at least "
                    "{time}: observedGeneration stays behind the generation.",
                    "Check that the operator is running, holds its Lease, and watches this "
                    "namespace. Then look in its log for errors about the object.",
                )
            if unready:
                yield _finding(
                    informer.kind,
                    unready,
                    "status.conditions",
                    "The Ready condition of {objects} has been False for at least {time}.",
                    "`kubectl describe` shows the condition's reason and message, which "
                    "Pilothouse does not keep.",
                )


def _note(lags: dict[Key, _Lag], entry: CachedObject, obj: Object) -> None:
    progress, now = progress_of(obj), time.time()
    earlier = lags.pop(entry.key, _Lag(None, None, None))
    if entry.terminating or not (progress.is_behind or progress.is_ready is False):
        return
    behind_since = earlier.behind_since if earlier.observed == progress.observed else None
    unready_since = earlier.unready_since or min(progress.ready_changed_at or now, now)
    lags[entry.key] = _Lag(
        progress.observed,
        behind_since or now if progress.is_behind else None,
        unready_since if progress.is_ready is False else None,
    )


def _finding(
    kind: Kind, found: list[tuple[float, Key]], path: str, message: str, fix: str
) -> Finding:
    found.sort()
    since, keys = found[0][0], [key for _, key in found]
    return finding(
        "not-converging",
        "warning",
        [kind, path],
        message=message.format(objects=named(kind, keys), time=span(time.time() - found[-1][0])),
        fix=fix,
        since=since,
        kind=kind,
        objects=keys,
        paths=[path],
    )
