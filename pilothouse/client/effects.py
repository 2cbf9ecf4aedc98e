"""Works out what an accepted write changed, from the object before it and the server's answer.

Other clients may have written since the object was last read. A difference is therefore credited
to a write only if that write could have made it.
"""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any, NamedTuple

from pilothouse.client.api_request import ApiRequest
from pilothouse.kube import managed_fields
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.kind import Object


class Effect(NamedTuple):
    changed: bool | None  # None if it is not known whether the write changed anything.
    paths: list[Path] | None = None  # None if it is not known which fields changed.


def effect_of_update(request: ApiRequest, before: Object, stored: Object, is_gone: bool) -> Effect:
    """Return the effect of a PUT or a PATCH. `before` is empty if the object was not known."""
    if is_gone:  # The write removed the last finalizer.
        return Effect(True, _own_paths(request, before, stored) if before else None)
    if required := version_of(request.body):
        # The write was conditional, so every difference from that very version is its own.
        is_known = required == version_of(before)
        return Effect(True, differences(request, before, stored) if is_known else None)
    if before and (paths := _own_paths(request, before, stored)):
        return Effect(True, paths)
    # If the version moved and no field differs, this write may have undone someone else's.
    return Effect(None)


def _own_paths(request: ApiRequest, before: Object, stored: Object) -> list[Path]:
    """Return the differences between two versions that the request could have made."""
    # A PUT or an apply also removes the fields that it leaves out.
    if request.method == "PUT" or request.is_apply:
        paths = differences(request, before, stored)
    else:
        patch = _as_merge_patch(request.body)
        if request.resource.kind.kind == "Secret" and "stringData" in patch:
            patch = {**patch, "data": {**(patch.get("data") or {}), **(patch["stringData"] or {})}}
        paths = [path for path in differences(request, before, stored) if _reaches(patch, path)]
    if manager := request.field_manager:
        # Whoever changes a field becomes its owner.
        paths = [path for path in paths if managed_fields.owner(stored, path) in (None, manager)]
    return paths


def differences(request: ApiRequest, before: Object, stored: Object) -> list[Path]:
    """Compare the part of the object that the request wrote: its status, or all but that."""
    if request.subresource == "status":
        old, new = ({"status": each.get("status", {})} for each in (before, stored))
        return changed_paths(old, new)
    if request.resource.has_status or request.subresource == "scale":
        return changed_paths({**before, "status": None}, {**stored, "status": None})
    return changed_paths(before, stored)


def sent_paths(body: object) -> list[Path]:
    """Return the fields that a request's body names."""
    return changed_paths({}, _as_merge_patch(body))


def version_of(obj: object) -> str | None:
    return metadata_of(obj).get("resourceVersion") or None


def metadata_of(obj: object) -> Object:
    """Return the metadata of a body or an answer, which may be any JSON value."""
    metadata = obj.get("metadata") if isinstance(obj, dict) else None
    return metadata if isinstance(metadata, dict) else {}


def _as_merge_patch(body: object) -> Object:
    """Return a map that names the same fields as the body, which may be a JSON Patch."""
    if isinstance(body, dict):
        return {**body, "metadata": metadata_of(body)} if body.get("metadata") else body
    patch: Object = {}
    for operation in body if isinstance(body, list) else ():
        match operation:
            case {"op": "move", "from": str(source), "path": str(pointer)}:
                _add_pointer(patch, source)
                _add_pointer(patch, pointer)
            case {"op": op, "path": str(pointer)} if op != "test":
                _add_pointer(patch, pointer)
    return patch


def _add_pointer(patch: Object, pointer: str) -> None:
    """Add the field that a JSON Pointer names. A pointer into a list names the whole list."""
    parts = takewhile(lambda part: part != "-" and not part.isdecimal(), pointer.split("/")[1:])
    *parents, last = [part.replace("~1", "/").replace("~0", "~") for part in parts] or [""]
    for name in parents:
        if (patch := patch.setdefault(name, {})) is None:
            return
    patch[last] = None


def _reaches(patch: Any, path: Path) -> bool:
    """Whether a merge patch or a strategic merge patch can change the field."""
    for part in path:
        if not isinstance(patch, Mapping):
            return True
        if part not in patch:
            # A directive, such as `$retainKeys`, removes fields that the patch does not name.
            return any(str(name).startswith("$") for name in patch)
        patch = patch[part]
    return True
