"""Converts objects between the versions of their kind."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import orjson

from pilothouse.client.forms import to_json
from pilothouse.handlers.signatures import handler_name
from pilothouse.kube.kind import Kind, Object, validation_disabled
from pilothouse.registry.registrations import ConversionRegistration
from pilothouse.webhook.conversion_fields import carry_over

_CHANGEABLE = ("labels", "annotations")  # The API server ignores changes to other metadata.


class Converter:
    def __init__(self, conversions: Sequence[ConversionRegistration]) -> None:
        self.conversions = conversions
        self._by_version = {each.old: each for each in conversions}
        self.kinds = list(dict.fromkeys(k for each in conversions for k in (each.hub, each.old)))
        self.class_schemas: dict[Kind, Object] = {
            kind: kind.model.crd_parts()[1]["schema"]["openAPIV3Schema"]
            for kind in self.kinds
            if kind.model and kind.model.has_crd
        }

    def convert(
        self, obj: Object, api_version: str, crd_schemas: Mapping[Kind, Object] | None = None
    ) -> Object:
        """Convert an object through the hub version. The operator's errors propagate.

        `crd_schemas` has the schemas of the versions that no class defines.
        """
        schemas = {**(crd_schemas or {}), **self.class_schemas}
        origin = Kind.of(obj)
        target = Kind(api_version, origin.kind)
        up, down = self._by_version.get(origin), self._by_version.get(target)
        if origin == target:
            return obj
        if (up.hub if up else origin) != (down.hub if down else target):
            raise LookupError(f"No conversion is registered from {origin} to {target.version}")
        # A stored object may predate the class's limits, and must stay readable. Server-side apply
        # also sends partial objects, which lack required fields.
        token = validation_disabled.set(True)
        try:
            if up:
                obj = _step(up.up, up.old, up.hub, obj, schemas.get(up.hub))
            if down:
                obj = _step(down.down, down.hub, down.old, obj, schemas.get(down.old))
            return obj
        finally:
            validation_disabled.reset(token)


def _step(
    function: Callable[[Any], object],
    origin: Kind,
    target: Kind,
    obj: Object,
    schema: Object | None,
) -> Object:
    """Call one conversion function, and copy over the fields that it did not set."""
    given = origin.present(orjson.loads(orjson.dumps(obj)))
    returned = function(given)
    expected = dict if isinstance(returned, dict) else target.model or dict
    if not isinstance(returned, expected):
        raise TypeError(
            f"{handler_name(function)} must return a {expected.__name__}, "
            f"not a {type(returned).__name__}"
        )
    made = orjson.loads(orjson.dumps(to_json(returned)))
    # Fields that the function removed from its argument are not carried over.
    remaining = to_json(given)
    carry_over(remaining, made, to_json(returned, as_patch=True), schema)
    metadata, its_own = dict(obj.get("metadata") or {}), made.get("metadata") or {}
    # If the result has a name, the function copied the metadata, and any missing key is deliberate.
    base = {} if its_own.get("name") else remaining.get("metadata") or {}
    for part in _CHANGEABLE:
        metadata.pop(part, None)
        if merged := {**(base.get(part) or {}), **(its_own.get(part) or {})}:
            metadata[part] = merged
    return {**made, "apiVersion": target.api_version, "kind": target.kind, "metadata": metadata}
