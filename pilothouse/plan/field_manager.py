"""Finds the name under which the running operator writes, from its objects' `managedFields`."""

import re
from collections.abc import Collection, Iterator

from pilothouse.cache.shared import SharedCache
from pilothouse.kube.kind import Object
from pilothouse.registry.manager import OPERATOR_NAME

_FIELD_MANAGER = re.compile(rb'"manager":"(%b)/([\w.-]+)"' % OPERATOR_NAME.pattern.encode())


def operators_seen(cache: SharedCache, controllers: Collection[str]) -> set[str]:
    """Return the operators that have written a cached object with one of these controllers."""
    found = {
        match.group(1, _FIELD_MANAGER.groups)
        for informer in cache
        for entry in informer.entries()
        for match in _FIELD_MANAGER.finditer(entry.raw)
    }
    return {operator.decode() for operator, name in found if name.decode() in controllers}


def operators_of(obj: Object | None, controller: str) -> Iterator[str]:
    """Yield the operators that have written this object with a controller of this name."""
    for entry in (obj["metadata"].get("managedFields") or ()) if obj else ():
        operator, _, name = entry.get("manager", "").partition("/")
        if name and name == controller:
            yield operator
