"""Checks an operator's conversions between API versions, without a cluster."""

from collections.abc import Callable
from typing import Any

from pilothouse.client.forms import to_object
from pilothouse.kube.diff import changed_paths, format_path
from pilothouse.kube.kind import Kind, Object, Typed, group_kind, label
from pilothouse.registry.manager import Manager
from pilothouse.webhook.conversion import Converter
from pilothouse.webhook.conversion_fields import OPEN

# Without a cluster, the schema of a `Kind` is unknown. Assume that it has a spec and a status.
_ASSUMED_SCHEMA = {"properties": {"spec": OPEN, "status": OPEN}}


def assert_round_trip(setup: Callable[[Manager], object], *objects: Object | Typed) -> None:
    """Convert each object to every other version of its kind and back, as the API server would.

    It fails if a field is lost or changed, or if a converted object does not fit its class.
    """
    __tracebackhide__ = True
    setup(manager := Manager())
    converter = Converter(manager.registry.planned_conversions())
    versions = {kind: kind for kind in converter.kinds}
    schemas = {kind: _schema(kind) for kind in versions}
    if not objects:
        raise TypeError("assert_round_trip needs at least one object")
    for obj in map(to_object, objects):
        if (origin := versions.get(Kind.of(obj))) is None:
            raise AssertionError(f"No conversion is registered for {Kind.of(obj)}")
        before = _as_stored(origin, obj)
        for other in versions:
            if group_kind(other) == group_kind(origin) and other != origin:
                there = _as_stored(other, converter.convert(before, other.api_version, schemas))
                after = _as_stored(origin, converter.convert(there, origin.api_version, schemas))
                if lost := changed_paths(before, after):
                    raise AssertionError(
                        f"{label(obj)} changes on its way from {origin.version} to "
                        f"{other.version} and back: {', '.join(map(format_path, lost))}"
                    )


def _schema(kind: Kind) -> Object:
    if kind.model is None:
        return _ASSUMED_SCHEMA
    schema: Object = kind.model.crd_parts()[1]["schema"]["openAPIV3Schema"]
    return schema


def _as_stored(kind: Kind, obj: Object) -> Object:
    """Return the object as the API server would store it: with defaults, and pruned."""
    if kind.model is None:
        return obj
    kind.present(obj, checked=True)
    return {**_apply_schema(_schema(kind), obj), "metadata": obj["metadata"]}


def _apply_schema(schema: Object, value: object) -> Any:
    if isinstance(value, list) and "items" in schema:
        return [_apply_schema(schema["items"], each) for each in value]
    if isinstance(value, dict) and "additionalProperties" in schema:
        return {k: _apply_schema(schema["additionalProperties"], v) for k, v in value.items()}
    if isinstance(value, dict) and "properties" in schema:
        return {
            key: _apply_schema(inner, value.get(key, inner.get("default")))
            for key, inner in schema["properties"].items()
            if key in value or "default" in inner
        }
    return value
