"""Explains an observed object from its own status, as its operator runs elsewhere."""

import time

from pilothouse.cache.informer import Informer
from pilothouse.cache.shared import SharedCache
from pilothouse.client.journal import identity
from pilothouse.controller.protocol import ObjectLookup
from pilothouse.kube.convergence import progress_of
from pilothouse.kube.kind import Object, deleted_at
from pilothouse.reports.explanations import Observation
from pilothouse.reports.wording import listed, named, span

_UNSEEN = "Pilothouse only observes it, so what its operator has queued or is doing is unknown."


def observation_of(informer: Informer, lookup: ObjectLookup, cache: SharedCache) -> Observation:
    if (entry := informer.get(lookup.key)) is None or lookup.exists is False:
        return {"message": _why_unseen(informer, lookup), "converged": None, "owner": None}
    obj = entry.load()
    progress, owner = progress_of(obj), cache.owner_of(obj)
    is_unknown = progress.is_behind is None and progress.is_ready is None
    since = progress.ready_changed_at
    lasting = f", and has been for {span(time.time() - since)}" if since else ""
    sentences = [
        _deletion(obj),
        {
            True: "Its operator has not reported on the latest spec: observedGeneration lags.",
            False: "Its operator has reported on the latest spec.",
            None: "Its status does not say whether its operator has seen the latest spec.",
        }[progress.is_behind],
        ""
        if progress.is_ready is None
        else f"Its Ready condition is {progress.is_ready}{lasting}.",
        _UNSEEN,
    ]
    return {
        "message": " ".join(filter(None, sentences)),
        "converged": None
        if is_unknown
        else not progress.is_behind and progress.is_ready is not False,
        "owner": identity(owner[0], *owner[1]) if owner else None,
    }


def _why_unseen(informer: Informer, lookup: ObjectLookup) -> str:
    if lookup.exists is False:
        return f"The cluster has no {named(lookup.kind, [lookup.key])}."
    if informer.reflectors and informer.reflector(lookup.key[0]) is None:
        return f"{lookup.kind.kind} objects are observed only in {listed(informer.reflectors, 20)}."
    return f"The watch has not delivered it. {lookup.error}".strip()


def _deletion(obj: Object) -> str:
    held = obj["metadata"].get("finalizers")
    if not deleted_at(obj):
        return ""
    return (
        f"Its deletion waits on the finalizer {listed(held)}." if held else "It is being deleted."
    )
