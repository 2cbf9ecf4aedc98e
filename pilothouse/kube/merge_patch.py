"""Makes and applies JSON merge patches (RFC 7386). No function changes its arguments."""

from pilothouse.kube.conditions import as_map
from pilothouse.kube.kind import Object


def merged(obj: Object, patch: Object) -> Object:
    result = dict(obj)
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        elif isinstance(value, dict):
            result[name] = merged(as_map(obj.get(name)), value)
        else:
            result[name] = value
    return result


def patch_between(old: Object, new: Object) -> Object:
    """Return the patch that turns `old` into `new`."""
    patch: Object = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if name not in old or old[name] != value:
            are_maps = isinstance(old.get(name), dict) and isinstance(value, dict)
            patch[name] = patch_between(old[name], value) if are_maps else value
    return patch


def without_fields(patch: Object, other: Object) -> Object:
    """Return the patch without the fields that another patch sets."""
    kept = {}
    for name, value in patch.items():
        if name not in other:
            kept[name] = value
        elif isinstance(value, dict) and isinstance(other[name], dict):
            kept[name] = without_fields(value, other[name])
    return kept
