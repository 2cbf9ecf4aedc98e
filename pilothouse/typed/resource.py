"""`Resource`, the base class that defines a Kubernetes kind in Python."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from pilothouse.kube.diff import format_path
from pilothouse.kube.errors import DoesNotFit
from pilothouse.kube.kind import (
    DNS_LABEL,
    Kind,
    Object,
    Typed,
    is_built_in,
    likely_plural,
    require_kind,
)
from pilothouse.typed.annotations import shape_of_model
from pilothouse.typed.model import Model, unchecked
from pilothouse.typed.shape import UnsupportedType
from pilothouse.typed.values import fields_of


class ObjectMeta(Model):
    name: str = ""
    generate_name: str | None = None
    namespace: str | None = None
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: list[str] = []
    owner_references: list[dict[str, Any]] = []
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None


class Resource(Model, Typed):
    """The base class for a kind whose objects are typed instances instead of dicts.

    Declare a kind as `class Site(Resource, api_version="example.com/v1")`, with fields such as
    `spec` and `status`. Use the class wherever a `Kind` is accepted.

    Pilothouse generates the CRD from the class. The class keywords `kind`, `plural`, `namespaced`,
    `short_names` and `categories` set the CRD's names and scope. Pass `crd=False` if another
    project owns the CRD.
    """

    metadata: ObjectMeta = ObjectMeta()

    _names: ClassVar[Object]

    def __init_subclass__(
        cls,
        *,
        api_version: str | None = None,
        kind: str | None = None,
        plural: str | None = None,
        namespaced: bool = True,
        short_names: Iterable[str] = (),
        categories: Iterable[str] = (),
        crd: bool = True,
    ) -> None:
        super().__init_subclass__()
        cls.as_kind = None
        if api_version is None:
            return  # The class is only a base for other classes.
        cls.api_version, cls.kind = api_version, kind or cls.__name__
        cls.as_kind = Kind(api_version, cls.kind, plural=plural, namespaced=namespaced, model=cls)
        cls.has_crd = crd and not is_built_in(cls.as_kind)
        cls._names = {
            "kind": cls.kind,
            "plural": _names(cls, "plural", [likely_plural(cls.as_kind)])[0],
            "singular": cls.kind.lower(),
            "shortNames": _names(cls, "short_names", short_names),
            "categories": _names(cls, "categories", categories),
        }

    @classmethod
    def _check_fields(cls) -> None:
        super()._check_fields()
        fields = cls.model_fields
        for name in fields.keys() & {"api_version", "apiVersion", "kind"}:
            raise UnsupportedType(f"{cls.__name__}.{name}: it is a class keyword, and not a field")
        if fields["metadata"].annotation is not ObjectMeta or fields["metadata"].metadata:
            raise UnsupportedType(f"{cls.__name__}.metadata: it is the same for every kind")
        if "status" in fields and fields["status"].is_required():
            raise UnsupportedType(
                f"{cls.__name__}.status: a new object has none, so give it a default"
            )

    @classmethod
    def _as_read(cls, data: Object) -> Object:
        kind = require_kind(cls, "The class")
        read = super()._as_read(data)
        given = read.pop("apiVersion", kind.api_version), read.pop("kind", kind.kind)
        if given != (kind.api_version, kind.kind):
            raise TypeError(f"{cls.__name__} is for {kind}, and not for {given[1]} ({given[0]})")
        return read

    @classmethod
    def new(
        cls,
        name: str,
        namespace: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> Self:
        """Build an object in memory. `fields` are top-level fields, such as `spec`.

        Raises pydantic's `ValidationError` if a value is invalid.
        """
        kind = require_kind(cls, "The class")
        made = kind.new(name, namespace, labels=labels, annotations=annotations, **fields)
        del made["apiVersion"], made["kind"]
        return cls(**made)

    @classmethod
    def from_object(cls, obj: Object, *, checked: bool = True) -> Self:
        try:
            return cls.model_validate(obj)
        except ValidationError as error:
            if not checked:
                return unchecked(cls, obj)
            faults = {format_path(_path(e["loc"], obj)): e["msg"] for e in error.errors()}
            raise DoesNotFit(obj, cls.__name__, faults) from None

    def to_object(self) -> Object:
        return fields_of(self)

    @classmethod
    def crd_parts(cls) -> tuple[Object, Object]:
        shape = shape_of_model(cls)
        properties = {"apiVersion": {"type": "string"}, "kind": {"type": "string"}}
        properties |= {**shape.schema["properties"], "metadata": {"type": "object"}}
        version: Object = {"name": cls.api_version.rpartition("/")[2], "served": True}
        if status := properties.get("status"):
            properties["status"] = {k: v for k, v in status.items() if k != "default"}
            version["subresources"] = {"status": {}}
        if columns := [
            {"name": each.name, "type": its_type, "jsonPath": path}
            | ({"priority": 1} if each.wide else {})
            for each, path, its_type in shape.columns
        ]:
            age = {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}
            version["additionalPrinterColumns"] = [*columns, age]
        version["schema"] = {"openAPIV3Schema": {**shape.schema, "properties": properties}}
        return {key: value for key, value in cls._names.items() if value}, version


def _names(cls: type, keyword: str, names: Iterable[str]) -> list[str]:
    found = [names] if isinstance(names, str) else list(names)
    if not all(isinstance(name, str) and DNS_LABEL.fullmatch(name) for name in found):
        raise ValueError(f"{cls.__name__}: {keyword} takes lower-case letters, digits and '-'")
    return found


def _path(location: tuple[str | int, ...], obj: Any) -> tuple[str | int, ...]:
    """Return the field path of an error, without the union member that pydantic appends."""
    for depth, part in enumerate(location):
        is_member = part in ("int", "str", "float") and not (isinstance(obj, dict) and part in obj)
        if is_member or not isinstance(obj, list if isinstance(part, int) else dict):
            return location[:depth]
        obj = obj.get(part) if isinstance(obj, dict) else obj[int(part)]
    return location
