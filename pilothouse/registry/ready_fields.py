"""Adds what `ready_condition=True` writes to a generated CRD, where the class leaves it out."""

from pilothouse.kube.kind import Object


def with_ready_fields(version: Object) -> Object:
    """Return an entry of a CRD's `versions` that stores Ready, and shows it in `kubectl get`."""
    # Only a class has a generated CRD, so pydantic is already imported.
    from pilothouse.typed.ready import ReadyFields

    needed = ReadyFields.crd_parts()[1]
    schema = version["schema"]["openAPIV3Schema"]
    added = needed["schema"]["openAPIV3Schema"]["properties"]["status"]
    status = schema["properties"].get("status", {"type": "object"})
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
