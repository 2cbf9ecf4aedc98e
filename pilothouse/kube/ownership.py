"""Reads and sets owner references."""

from pilothouse.kube.errors import AlreadyOwned
from pilothouse.kube.kind import Kind, Object, Typed, as_object, group_kind, label


def set_controller_reference(owner: Object | Typed, obj: Object | Typed) -> None:
    """Make `owner` the controlling owner of `obj`. Nothing is sent to the cluster.

    Raises `AlreadyOwned` if `obj` has another controlling owner.
    """
    references = _with_controller(as_object(owner), as_object(obj))
    if isinstance(obj, Typed):
        vars(obj)["metadata"].owner_references = references
    else:
        obj["metadata"]["ownerReferences"] = references


def _with_controller(owner: Object, obj: Object) -> list[Object]:
    if not owner["metadata"].get("uid"):
        raise ValueError(f"{label(owner)} has no uid; an owner must come from the cluster")
    namespace = owner["metadata"].get("namespace")
    if namespace and namespace != obj["metadata"].get("namespace"):
        raise ValueError(
            f"{label(owner)} cannot own {label(obj)}: "
            "a namespaced owner's children must be in its namespace"
        )
    current = controller_reference(obj)
    if current and not refers_to(current, owner):
        raise AlreadyOwned(f"{label(obj)} is controlled by {current['kind']} {current['name']}")

    reference = {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }
    references = [
        reference if refers_to(other, owner) else other
        for other in obj["metadata"].get("ownerReferences") or []
    ]
    if reference not in references:
        references.append(reference)
    return references


def controller_reference(obj: Object) -> Object | None:
    references = obj["metadata"].get("ownerReferences") or ()
    return next((reference for reference in references if reference.get("controller")), None)


def refers_to(reference: Object, owner: Object) -> bool:
    """Match by group, kind and name.

    The uid is ignored, so a recreated owner keeps its children.
    """
    same_kind = referenced_kind(reference) == group_kind(Kind.of(owner))
    return same_kind and reference["name"] == owner["metadata"]["name"]


def referenced_kind(reference: Object) -> tuple[str, str]:
    return reference["apiVersion"].rpartition("/")[0], reference["kind"]
