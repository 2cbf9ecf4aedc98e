"""Explains an observed object from its own status alone, since its operator runs elsewhere."""

from pilothouse.cache.informer import Informer
from pilothouse.cache.shared import SharedCache
from pilothouse.client.journal import identity
from pilothouse.controller.protocol import ObjectLookup
from pilothouse.health.status import read_status
from pilothouse.kube.conditions import conditions_by_type, is_behind, observed_generation
from pilothouse.reports.explanations import Observation
from pilothouse.reports.wording import listed, named

_UNSEEN = "Its operator runs elsewhere, so Pilothouse cannot see that operator's queue or runs."


def observation_of(informer: Informer, lookup: ObjectLookup, cache: SharedCache) -> Observation:
    if (entry := informer.get(lookup.key)) is None or lookup.exists is False:
        return {"message": _why_unseen(informer, lookup), "converged": None, "owner": None}
    obj = entry.load()
    owner, ready = cache.owner_of(obj), conditions_by_type(obj).get("Ready")
    has_generation = observed_generation(obj) is not None
    problems = read_status(informer.kind, obj).problems
    sentences = ["Its status does not say whether its operator has seen the latest spec.", _UNSEEN]
    if has_generation:
        sentences[0] = f"Its operator has {'not ' * is_behind(obj)}reported on the latest spec."
    return {
        "message": " ".join(sentences),
        "converged": not problems if has_generation or ready or problems else None,
        "owner": identity(owner[0], *owner[1]) if owner else None,
    }


def _why_unseen(informer: Informer, lookup: ObjectLookup) -> str:
    if lookup.exists is False:
        return f"The cluster has no {named(lookup.kind, [lookup.key])}."
    if informer.leaves_out(lookup.key[0]):
        namespaces = listed(informer.namespaces.given, 20)
        return f"{lookup.kind.kind} objects are observed only in {namespaces}."
    return f"The watch has not delivered it. {lookup.error}".strip()
