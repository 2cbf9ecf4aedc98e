"""`Kind`, and helpers for Kubernetes objects, which are dicts or `Resource` instances."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from typing import Any, ClassVar, Self, TypeAlias

from typing_extensions import TypeVar

from pilothouse.masking.secrets import remember
from pilothouse.reports.text import plural_of

Object: TypeAlias = dict[str, Any]
Key: TypeAlias = tuple[str, str]  # namespace ("" when cluster-scoped) and name

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_API_VERSION = re.compile(r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?")
_KIND = re.compile(r"[A-Za-z]([-A-Za-z0-9]*[A-Za-z0-9])?")


# Turns off validation during a conversion, which must accept any object that is stored.
validation_disabled = ContextVar("validation_disabled", default=False)


class Typed:
    """The part of `Resource` that the manager uses. It is separate, to avoid importing pydantic."""

    api_version: ClassVar[str]
    kind: ClassVar[str]
    as_kind: ClassVar["Kind | None"] = None
    has_crd: ClassVar[bool] = False

    @classmethod
    def from_object(cls, obj: Object, *, checked: bool = True) -> Self:
        """Build an instance from a dict. If `checked`, an invalid object raises `DoesNotFit`."""
        raise NotImplementedError

    def to_object(self) -> Object:
        """Return the object as a dict, with only the fields that were read or set."""
        raise NotImplementedError

    @classmethod
    def crd_parts(cls) -> tuple[Object, Object]:
        """Return the `names` of the class's CRD, and the class's entry in the CRD's `versions`."""
        raise NotImplementedError


# The type of a kind's objects: a dict for a `Kind`, and an instance for a `Resource` class.
ObjectT = TypeVar("ObjectT", bound=Object | Typed, default=Object)


@dataclass(frozen=True, slots=True)
class Kind:
    """A type of Kubernetes object, such as `Kind("apps/v1", "Deployment")`. Its objects are dicts.

    A running manager discovers `plural` and `namespaced` from the cluster. `pilothouse manifests`
    has no cluster to ask, so set them for a custom kind that has an irregular plural or is
    cluster-scoped.
    """

    api_version: str
    kind: str
    plural: str | None = field(default=None, kw_only=True, compare=False)
    namespaced: bool | None = field(default=None, kw_only=True, compare=False)
    model: type[Typed] | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not (
            isinstance(self.api_version, str)
            and isinstance(self.kind, str)
            and _API_VERSION.fullmatch(self.api_version)
            and _KIND.fullmatch(self.kind)
        ):
            raise ValueError(
                f"Kind({self.api_version!r}, {self.kind!r}) is not an API version and a kind, "
                'such as Kind("apps/v1", "Deployment")'
            )

    @staticmethod
    def of(obj: Mapping[str, Any] | Typed) -> "Kind":
        """Return the kind of an object."""
        if isinstance(obj, Typed):
            return require_kind(type(obj), "The class")
        if not isinstance(obj, Mapping) or "apiVersion" not in obj or "kind" not in obj:
            raise ValueError("An object is a dict with apiVersion and kind; Kind.new makes one")
        return _cached_kind(str(obj["apiVersion"]), str(obj["kind"] or ""))

    @property
    def group(self) -> str:
        """The API group, which is empty for core kinds such as Pod."""
        return self.api_version.rpartition("/")[0]

    @property
    def version(self) -> str:
        return self.api_version.rpartition("/")[2]

    def new(
        self,
        name: str,
        namespace: str | None = None,
        *,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
        **fields: Any,
    ) -> Object:
        """Build an object in memory. `fields` are top-level fields, such as `spec` or `data`."""
        metadata: Object = {"name": name, **fields.pop("metadata", {})}
        if namespace:
            metadata["namespace"] = namespace
        if labels:
            metadata["labels"] = dict(labels)
        if annotations:
            metadata["annotations"] = dict(annotations)
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata, **fields}

    def present(self, obj: Object, *, checked: bool = False) -> Any:
        """Convert an object for the operator's code, and register a Secret's values for masking."""
        remember(obj)
        return self.model.from_object(obj, checked=checked) if self.model else obj

    def __str__(self) -> str:
        return f"{self.kind} ({self.api_version})"


AnyKind: TypeAlias = Kind | type[Typed]

_cached_kind = lru_cache(maxsize=512)(Kind)


def require_kind(value: object, what: str) -> Kind:
    """Return the `Kind` of a `Kind` or a `Resource` class. `what` names the value in errors."""
    if isinstance(value, type) and issubclass(value, Typed):
        if value.as_kind is None:
            raise TypeError(
                f"{value.__name__} needs a version, as in "
                f'class {value.__name__}(Resource, api_version="example.com/v1")'
            )
        return value.as_kind
    if not isinstance(value, Kind):
        raise TypeError(f'{what} must be a Kind, such as Kind("v1", "ConfigMap"), not {value!r}')
    return value


def as_object(obj: Any) -> Any:
    """Convert a `Resource` instance to a dict. Return any other value unchanged."""
    return obj.to_object() if isinstance(obj, Typed) else obj


def require_namespace(name: str | None) -> None:
    if name is not None and not DNS_LABEL.fullmatch(name):
        raise ValueError(
            f"A namespace is up to 63 lower-case letters, digits and '-', not {name!r}"
        )


def group_kind(kind: Kind) -> tuple[str, str]:
    """Return the group and the kind's name, which all versions of a kind share."""
    return kind.group, kind.kind


def is_built_in(kind: Kind) -> bool:
    return "." not in kind.group or kind.group.endswith(".k8s.io")


def likely_plural(kind: Kind) -> str:
    """Return the declared plural, or else the conventional one. No cluster is asked."""
    return kind.plural or plural_of(kind.kind.lower())


def is_terminating(obj: Mapping[str, Any] | Typed) -> bool:
    """Return whether the object is being deleted, which its `deletionTimestamp` shows."""
    return bool(as_object(obj)["metadata"].get("deletionTimestamp"))


def deleted_at(obj: Mapping[str, Any]) -> float | None:
    """Return the object's `deletionTimestamp` in epoch seconds, or None if it has none."""
    stamp = obj["metadata"].get("deletionTimestamp")
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def label(obj: Mapping[str, Any]) -> str:
    """Return an object's name for messages, such as `Widget prod/blue`."""
    metadata = obj["metadata"]
    name = "/".join(filter(None, (metadata.get("namespace"), metadata.get("name"))))
    return f"{obj['kind']} {name}"
