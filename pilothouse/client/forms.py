"""The forms that a caller may give an object in: a dict, a `Resource`, or an official model."""

import functools
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import orjson

from pilothouse.kube.kind import Kind, Object, Typed
from pilothouse.kube.spelling import Spelling

P = ParamSpec("P")
TypedT = TypeVar("TypedT", bound=Typed)


class AnyModel(Protocol):
    """A pydantic model, such as `kubernetes.client.V1ConfigMap`."""

    @property
    def model_fields_set(self) -> set[str]: ...


def to_object(obj: Any) -> Any:
    """The dict of an object in any form. The official models often leave out their kind."""
    found = to_json(obj)
    is_official = type(obj).__module__.startswith("kubernetes.")
    if is_official and not {"apiVersion", "kind"} <= found.keys():
        name = type(obj).__name__
        kind = Spelling(re.sub("^V1(?=[A-Z])", "", name)).guess()
        if kind is None:
            raise ValueError(f"This {name} needs its api_version and kind")
        return {"apiVersion": kind.api_version, "kind": kind.kind, **found}
    return found


def to_json(value: Any, *, as_patch: bool = False) -> Any:
    """The value with each model in it made a dict. One that holds no model is returned itself."""
    met: list[object] = []

    def convert(model: Any) -> Object:
        if not hasattr(model, "model_fields_set"):
            raise TypeError
        from pilothouse.typed.values import fields_of  # pydantic is loaded, as this is a model

        met.append(model)
        return fields_of(model, as_patch=as_patch)

    with suppress(TypeError):  # sending it will say what is wrong
        raw = orjson.dumps(value, default=convert)
        return orjson.loads(raw) if met else value
    return dict(value) if isinstance(value, Mapping) else value


class Write(Protocol[P]):
    """A method that returns a class's instance for one, and a dict for anything else."""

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
    """Let a method that writes a dict take an object in any form."""

    @functools.wraps(method)
    async def write(self: object, obj: object, *args: P.args, **kwargs: P.kwargs) -> object:
        stored = await method(self, to_object(obj), *args, **kwargs)
        # The write is done, so an answer that does not fit the class is no error.
        return Kind.of(obj).present(stored) if isinstance(obj, Typed) else stored

    return cast(Write[P], write)
