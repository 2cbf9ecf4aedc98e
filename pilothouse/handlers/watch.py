"""Defines `Watch` and `Owned`, which watch further kinds, and the filters for updates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

from pilothouse.cache.reads import Cache
from pilothouse.cache.scope import Scope
from pilothouse.handlers.reconcile import Request
from pilothouse.handlers.signatures import handler_name, is_async, require_signature
from pilothouse.kube.kind import (
    AnyKind,
    Kind,
    Object,
    Typed,
    as_object,
    require_kind,
    require_namespace,
)
from pilothouse.kube.selectors import Fields, Labels, Selector, field_selector

# These functions get dicts for a `Kind`, and instances for a `Resource` class.
Filter: TypeAlias = Callable[[Any, Any], bool]
Keys: TypeAlias = Callable[[Any], Iterable[str | None] | None]


@dataclass(frozen=True)
class Watch:
    """Reconcile whatever `to_requests(obj, cache)` returns when an object of `kind` changes."""

    kind: AnyKind
    to_requests: Callable[[Any, Cache], Iterable[Request] | None]
    when: Filter | None = field(default=None, kw_only=True)
    labels: Labels | None = field(default=None, kw_only=True)
    # The namespace to watch, instead of the manager's namespaces.
    namespace: str | None = field(default=None, kw_only=True)
    fields: Fields | None = field(default=None, kw_only=True)
    metadata_only: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        require_sync_function(self.to_requests, "to_requests", "obj", "cache")
        watched_scope(self)
        require_namespace(self.namespace)

    @classmethod
    def named_by(
        cls,
        kind: AnyKind,
        names: Keys,
        *,
        when: Filter | None = None,
        labels: Labels | None = None,
        namespace: str | None = None,
        fields: Fields | None = None,
        metadata_only: bool = False,
    ) -> Self:
        """Reconcile `obj` whenever an object that `names(obj)` lists changes in its namespace."""
        require_sync_function(names, "names", "obj")
        return cls(
            kind,
            NamedBy(names),
            when=when,
            labels=labels,
            namespace=namespace,
            fields=fields,
            metadata_only=metadata_only,
        )


@dataclass(frozen=True)
class NamedBy:
    """Marks a `Watch.named_by`. The controller does the mapping, with an index of its objects."""

    names: Keys

    def __call__(self, obj: object, cache: Cache) -> list[Request]:
        raise TypeError("Only a controller can map for Watch.named_by")


@dataclass(frozen=True)
class Owned:
    """An entry for `owns` that narrows which children of a kind are watched."""

    kind: AnyKind
    labels: Labels | None = field(default=None, kw_only=True)
    when: Filter | None = field(default=None, kw_only=True)
    metadata_only: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        watched_scope(self)


def watched_scope(source: Watch | Owned) -> tuple[Kind, Scope]:
    """Return the kind and the scope to watch. Raises an error if an option is wrong."""
    if source.when is not None:
        require_sync_function(source.when, "when", "old", "new")
    fields = field_selector(source.fields) if isinstance(source, Watch) else ""
    return (
        require_kind(source.kind, f"The kind of {type(source).__name__}(...)"),
        Scope(Selector.parse(source.labels), fields, bool(source.metadata_only)),
    )


def mapper_name(watch: Watch) -> str:
    mapper = watch.to_requests
    if isinstance(mapper, NamedBy):
        return f"named_by({handler_name(mapper.names)})"
    return handler_name(mapper)


def require_sync_function(function: Callable[..., object], what: str, *parameters: str) -> None:
    require_signature(function, what, *parameters)
    if is_async(function):
        raise TypeError(f"{what} must be a plain function, not an `async def`")


def generation_changed(old: Object | Typed, new: Object | Typed) -> bool:
    """Pass an update that changed the spec. If the kind has no generation, pass every update."""
    generation = _metadata(new).get("generation")
    return not generation or generation != _metadata(old).get("generation")


def labels_changed(old: Object | Typed, new: Object | Typed) -> bool:
    return _metadata_changed("labels", old, new)


def annotations_changed(old: Object | Typed, new: Object | Typed) -> bool:
    return _metadata_changed("annotations", old, new)


def _metadata_changed(name: str, old: Object | Typed, new: Object | Typed) -> bool:
    return (_metadata(old).get(name) or {}) != (_metadata(new).get(name) or {})


def _metadata(obj: Object | Typed) -> Any:
    return as_object(obj)["metadata"]


def any_of(*filters: Filter) -> Filter:
    """Return a filter that passes an update if any of the given filters passes it."""
    return _AnyOf(filters)


@dataclass(frozen=True)
class _AnyOf:
    """Implements `any_of`. Unlike closures, two instances with the same filters are equal."""

    filters: tuple[Filter, ...]

    def __call__(self, old: Object | Typed, new: Object | Typed) -> bool:
        return any(passes(old, new) for passes in self.filters)


def filter_name(when: Filter) -> str:
    if isinstance(when, _AnyOf):
        return f"any_of({', '.join(map(filter_name, when.filters))})"
    return handler_name(when)
