"""Tells whether the garbage collector will delete an object because of its owner references."""

from pilothouse.cache.shared import SharedCache
from pilothouse.controller.run import Run
from pilothouse.kube.kind import Object
from pilothouse.kube.ownership import referenced_kind


def why_collected(obj: Object, run: Run | None, cache: SharedCache) -> str:
    """Return why all of the object's owner references are invalid, or "" if one may be valid."""
    references = obj["metadata"].get("ownerReferences") or ()
    namespace = obj["metadata"].get("namespace", "")
    faults = [_fault(reference, namespace, run, cache) for reference in references]
    return faults[0] if faults and all(faults) else ""


def _fault(reference: Object, namespace: str, run: Run | None, cache: SharedCache) -> str:
    owner = f"its owner reference names {reference['kind']} {reference['name']}"
    if run and namespace and reference["uid"] == run.uid and run.work.key[0] not in ("", namespace):
        return f"{owner}, which is in another namespace, and a reference cannot cross namespaces"
    for informer in cache.of_any_version(referenced_kind(reference)):
        if informer.namespaced and not namespace:
            continue  # The collector never deletes a cluster-scoped object for a namespaced owner.
        key = namespace if informer.namespaced else "", reference["name"]
        is_known, entry = cache.lookup(informer.kind, key, metadata_only=True)
        if entry and entry.uid != reference["uid"]:
            return f"{owner} with a uid that is not that object's"
        if entry and entry.terminating:
            is_waiting = "foregroundDeletion" in entry.load()["metadata"].get("finalizers", ())
            return f"{owner}, which is being deleted in the foreground" * is_waiting
        if is_known and not entry:
            return f"{owner}, which does not exist" + " in its namespace" * informer.namespaced
    return ""
