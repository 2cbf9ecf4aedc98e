"""Converts the objects that a caller passes (dicts, `Resource`s, official models) to dicts."""

import functools
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import orjson

from pilothouse.kube.kind import Kind, Object, Typed
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.typed.quantity import Quantity

P = ParamSpec("P")
TypedT = TypeVar("TypedT", bound=Typed)


class AnyModel(Protocol):
    """A pydantic model, such as `kubernetes.client.V1ConfigMap`."""

    @property
    def model_fields_set(self) -> set[str]: ...


def to_object(obj: Any) -> Any:
    """Return an object as a dict.

    If an official model has no kind set, the name of its class gives the kind. That works only for
    names that start with `V1`.
    """
    found = to_json(obj)
    if _is_official(obj) and not {"apiVersion", "kind"} <= found.keys():
        name = type(obj).__name__
        kind = KindPattern(re.sub("^V1(?=[A-Z])", "", name)).find()
        if kind is None:
            raise ValueError(f"This {name} needs its api_version and kind")
        return {"apiVersion": kind.api_version, "kind": kind.kind, **found}
    return found


def to_json(value: Any, *, as_patch: bool = False) -> Any:
    """Replace each model and `Quantity` in a value with JSON. A value with none is not copied."""
    models: list[object] = []

    def convert(model: Any) -> object:
        models.append(model)
        if isinstance(model, Quantity):
            return model.spelling
        if hasattr(model, "model_fields_set"):
            # The caller has a model, so pydantic is already imported.
            from pilothouse.typed.values import fields_of

            return fields_of(model, as_patch=as_patch)
        if _is_official(model):
            fields = {key: getattr(model, name) for name, key in model.attribute_map.items()}
            return {key: each for key, each in fields.items() if each is not None}
        raise TypeError

    with suppress(TypeError):  # Sending the value raises a clearer error.
        raw = orjson.dumps(value, default=convert)
        return orjson.loads(raw) if models else value
    return dict(value) if isinstance(value, Mapping) else value


def _is_official(value: object) -> bool:
    """Return whether a value is a model of the official client, with or without pydantic."""
    return hasattr(type(value), "attribute_map")


class Write(Protocol[P]):
    """The type of a write method. It returns an instance for a `Resource`, and otherwise a dict."""

    @overload
    async def __call__(self, obj: TypedT, *args: P.args, **kwargs: P.kwargs) -> TypedT: ...
    @overload
    async def __call__(
        self, obj: Object | AnyModel, *args: P.args, **kwargs: P.kwargs
    ) -> Object: ...


class BlockingWrite(Protocol[P]):
    @overload
    def __call__(self, obj: TypedT, *args: P.args, **kwargs: P.kwargs) -> TypedT: ...
    @overload
    def __call__(self, obj: Object | AnyModel, *args: P.args, **kwargs: P.kwargs) -> Object: ...


def keeps_form(method: Callable[Concatenate[Any, Object, P], Awaitable[Object]]) -> Write[P]:
    """Let a write method take a `Resource` or a model. Given a `Resource`, it returns one too."""

    @functools.wraps(method)
    async def write(self: object, obj: object, *args: P.args, **kwargs: P.kwargs) -> object:
        return in_form_of(obj, await method(self, to_object(obj), *args, **kwargs))

    return cast(Write[P], write)


def in_form_of(given: object, stored: Object) -> Any:
    """Return a write's answer as an instance if a `Resource` was written, and else as a dict."""
    # The write has succeeded, so an answer that does not fit the class must not raise.
    return Kind.of(given).present(stored) if isinstance(given, Typed) else stored
