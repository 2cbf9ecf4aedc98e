"""Adds what `ready_condition=True` writes to a generated CRD, where the class leaves it out."""

from collections.abc import Iterable

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.registry.registrations import ControllerRegistration


def crd_version(kind: Kind, controllers: Iterable[ControllerRegistration]) -> Object:
    """Return a class's entry in its CRD's `versions`, with what these controllers need in it."""
    assert kind.model
    version = kind.model.crd_parts()[1]
    if any(c.ready_condition and group_kind(c.kind) == group_kind(kind) for c in controllers):
        return _with_ready_fields(version, kind.model.__name__)
    return version


def _with_ready_fields(version: Object, class_name: str) -> Object:
    # Only a class has a generated CRD, so pydantic is already imported.
    from pilothouse.typed.ready import ReadyFields

    needed = ReadyFields.crd_parts()[1]
    schema = version["schema"]["openAPIV3Schema"]
    added = needed["schema"]["openAPIV3Schema"]["properties"]["status"]
    status = schema["properties"].get("status", {"type": "object"})
    if status.get("type") != "object" or "additionalProperties" in status:
        raise StartupError(
            f"ready_condition=True adds fields to {class_name}.status, which a map cannot hold. "
            "Declare status as a subclass of Model."
        )
    status = {**status, "properties": added["properties"] | status.get("properties", {})}

    ready, age = needed["additionalPrinterColumns"]
    *columns, age = version.get("additionalPrinterColumns", [age])
    if all(each["name"] != ready["name"] for each in columns):
        columns.append(ready)
    return {
        **version,
        "subresources": needed["subresources"],
        "additionalPrinterColumns": [*columns, age],
        "schema": {
            "openAPIV3Schema": {**schema, "properties": schema["properties"] | {"status": status}}
        },
    }
