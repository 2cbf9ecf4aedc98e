"""Watching other kinds, and filtering updates."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from pilothouse.cache.shared import Cache
from pilothouse.handlers.reconcile import Request
from pilothouse.handlers.signatures import handler_name, is_async, require_signature
from pilothouse.kube.kind import Kind, Object, require_kind, require_namespace
from pilothouse.kube.selectors import Labels, Selector

Filter: TypeAlias = Callable[[Object, Object], bool]


@dataclass(frozen=True)
class Watch:
    """Reconcile whatever `to_requests(obj, cache)` returns when an object of `kind` changes."""

    kind: Kind
    to_requests: Callable[[Object, Cache], Iterable[Request] | None]
    when: Filter | None = field(default=None, kw_only=True)
    labels: Labels | None = field(default=None, kw_only=True)
    namespace: str | None = field(default=None, kw_only=True)  # instead of the manager's

    def __post_init__(self) -> None:
        require_kind(self.kind, "A Watch's kind")
        require_plain(self.to_requests, "to_requests", "obj", "cache")
        if self.when is not None:
            require_plain(self.when, "when", "old", "new")
        Selector.parse(self.labels)
        require_namespace(self.namespace)


def require_plain(function: Callable[..., object], what: str, *parameters: str) -> None:
    require_signature(function, what, *parameters)
    if is_async(function):
        raise TypeError(f"{what} must be a plain function, not an `async def`")


def generation_changed(old: Object, new: Object) -> bool:
    """The spec changed. For kinds with no generation, such as Secret, any update passes."""
    generation = new["metadata"].get("generation")
    return not generation or generation != old["metadata"].get("generation")


def labels_changed(old: Object, new: Object) -> bool:
    return _metadata_changed("labels", old, new)


def annotations_changed(old: Object, new: Object) -> bool:
    return _metadata_changed("annotations", old, new)


def _metadata_changed(name: str, old: Object, new: Object) -> bool:
    return (old["metadata"].get(name) or {}) != (new["metadata"].get(name) or {})


def any_of(*filters: Filter) -> Filter:
    """A filter that passes what any of these do: `any_of(generation_changed, labels_changed)`."""
    return _AnyOf(filters)


@dataclass(frozen=True)
class _AnyOf:
    """A class, so that registering the same filters twice compares equal."""

    filters: tuple[Filter, ...]

    def __call__(self, old: Object, new: Object) -> bool:
        return any(passes(old, new) for passes in self.filters)


def filter_name(when: Filter) -> str:
    if isinstance(when, _AnyOf):
        return f"any_of({', '.join(map(filter_name, when.filters))})"
    return handler_name(when)
