"""`Model`, the base class for the parts of a typed object, and `Condition`."""

from collections.abc import Callable, Mapping
from datetime import datetime
from functools import cache, partialmethod
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from pilothouse.kube.kind import Object, validation_disabled
from pilothouse.typed.annotations import shape_of_model
from pilothouse.typed.constraints import ServerLimits
from pilothouse.typed.markers import ListMap
from pilothouse.typed.shape import Shape, UnsupportedType
from pilothouse.typed.values import camel_case, find_field, json_name

M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """The base class for a part of a `Resource`, such as its spec or its status.

    It is a pydantic model whose fields are snake_case in Python and camelCase in the cluster.
    Unknown fields in an object from the cluster are kept. Setting an unknown field in code raises
    `TypeError`.
    """

    model_config = ConfigDict(
        alias_generator=camel_case,
        arbitrary_types_allowed=True,  # `shape_of_model` refuses such types, and names the field.
        extra="allow",
        hide_input_in_errors=True,  # Errors are stored, and must not hold an object's values.
        protected_namespaces=(),
        strict=True,
        use_attribute_docstrings=True,
        validate_assignment=True,
        validate_default=True,  # This turns a default such as "1Gi" into a `Quantity`.
    )

    _is_pilothouse_model: ClassVar[bool] = True

    if not TYPE_CHECKING:  # A type checker derives these methods from the fields.

        def __init__(self, /, **fields):
            model = type(self)
            data = dict(_with_json_names(model, *each) for each in fields.items())
            if validation_disabled.get():
                self.__setstate__(unchecked(model, data).__getstate__())
            else:
                super().__init__(**data)
            self.model_fields_set.update(_field_name(model, name) for name in fields)

        __init__.__pydantic_base_init__ = True  # Stops pydantic from calling it during validation.

        def __setattr__(self, name, value):
            model = type(self)
            if name.startswith("_") or isinstance(getattr(model, name, None), property):
                return super().__setattr__(name, value)
            name = _field_name(model, name)
            key, value = _with_json_names(model, name, value)
            shape = shape_of_model(model).fields[key]
            # pydantic would treat the value of a `cached_property` as an unknown field.
            for cached in vars(self).keys() - model.model_fields.keys():
                del vars(self)[cached]
            if not validation_disabled.get():
                return super().__setattr__(name, shape.read(value))
            vars(self)[name] = _unchecked_value(shape, shape.read(value))
            return self.model_fields_set.add(name)

        model_dump = partialmethod(BaseModel.model_dump, by_alias=True)
        model_dump_json = partialmethod(BaseModel.model_dump_json, by_alias=True)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with the fields in `update` changed. Unlike pydantic, it validates them."""
        copy = super().model_copy(deep=deep)
        for name, value in (update or {}).items():
            setattr(copy, name, value)
        return copy

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        return validate(cls._as_read(data) if isinstance(data, dict) else data)

    @classmethod
    def _as_read(cls, data: Object) -> Object:
        return shape_of_model(cls).read_fields(data)

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        """Raise `UnsupportedType` when a class is defined that a CRD cannot express."""
        decorators = cls.__pydantic_decorators__
        validators: dict[str, Any] = {**decorators.field_validators, **decorators.model_validators}
        for name, each in validators.items():
            if name != "_read":
                where = ".".join([cls.__name__, *getattr(each.info, "fields", ())[:1]])
                raise UnsupportedType(
                    f"{where}: the API server cannot run {name}; use a Rule or `add_validator`"
                )
        # A class with a forward reference, or without its type arguments, is checked at its first
        # use instead.
        if cls.__pydantic_complete__ and not cls.__pydantic_generic_metadata__["parameters"]:
            shape_of_model(cls)

    @classmethod
    def _check_fields(cls) -> None:
        """Raise `UnsupportedType` for a bad field. `shape_of_model` calls this once per class."""
        for name, field in cls.model_fields.items():
            if not field.is_required() and field.default is not None:
                try:
                    default = field.get_default(call_default_factory=True)
                    _adapter(cls, name).validate_python(default, strict=True)
                except ValidationError as error:
                    problem = error.errors()[0]["msg"]
                    raise UnsupportedType(
                        f"{cls.__name__}.{name}: its default does not fit: {problem}"
                    ) from None


def _field_name(model: type[BaseModel], name: str) -> str:
    """Return a field's Python name, given its Python name or its JSON name."""
    shape_of_model(model)  # This resolves forward references.
    if found := find_field(model, name):
        return found
    known = ", ".join(model.model_fields)
    raise TypeError(f"{model.__name__} has no field {name!r}. It has: {known}")


def _with_json_names(model: type[BaseModel], name: str, value: Any) -> tuple[str, Any]:
    """Convert a field's name, and the field names inside its value, to JSON names."""
    name = _field_name(model, name)
    key = json_name(name, model.model_fields[name])
    return key, _renamed(shape_of_model(model).fields[key], value)


def _renamed(shape: Shape, value: Any) -> Any:
    if (model := shape.model) and isinstance(value, dict):
        # A conversion may pass on unknown fields that it has read.
        unknown = (
            value.keys() - {*model.model_fields, *shape.fields} if validation_disabled.get() else ()
        )
        return dict(
            (name, each) if name in unknown else _with_json_names(model, name, each)
            for name, each in value.items()
        )
    return _for_each_item(shape, value, _renamed)


def _for_each_item(shape: Shape, value: Any, convert: Callable[[Shape, Any], Any]) -> Any:
    if shape.item and isinstance(value, list):
        return [convert(shape.item, each) for each in value]
    if shape.item and isinstance(value, dict):
        return {key: convert(shape.item, each) for key, each in value.items()}
    return value


@cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = model.model_fields[name]
    annotation: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(annotation)


def unchecked(model: type[M], data: Object) -> M:
    """Build a model without validation. Invalid values stay, and missing ones become empty."""
    shape, values, missing = shape_of_model(model), {}, {}
    data = getattr(model, "_as_read", shape.read_fields)(data)
    for name, field in model.model_fields.items():
        key = json_name(name, field)
        inner = shape.fields[key]
        if key in data:
            value = data.pop(key)
            try:
                values[name] = _adapter(model, name).validate_python(value, strict=True)
            except ValidationError:
                values[name] = _unchecked_value(inner, value)
        elif field.is_required():
            missing[name] = unchecked(inner.model, {}) if inner.model else inner.empty()
        elif field.default is not None:
            default = field.get_default(call_default_factory=True)
            missing[name] = _adapter(model, name).validate_python(default)
    made = model.model_construct(set(values))
    vars(made).update(values, **missing)
    object.__setattr__(made, "__pydantic_extra__", data)
    return made


def _unchecked_value(shape: Shape, value: Any) -> Any:
    if shape.model and isinstance(value, dict):
        return unchecked(shape.model, value)
    return _for_each_item(shape, value, _unchecked_value)


# These are the limits of metav1.Condition. Only the API server checks them: a stored condition may
# predate them, and a reconciler must be able to read the object to replace that condition.
_DOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_TYPE = {"maxLength": 316, "pattern": f"^({_DOMAIN}/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$"}
_REASON = {"minLength": 1, "maxLength": 1024, "pattern": "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"}


class Condition(Model):
    """One aspect of an object's state."""

    type: Annotated[str, ServerLimits(_TYPE)]
    status: Literal["True", "False", "Unknown"]
    reason: Annotated[str | None, ServerLimits(_REASON)] = None
    message: Annotated[str | None, ServerLimits({"maxLength": 32768})] = None
    observed_generation: Annotated[int | None, ServerLimits({"minimum": 0})] = None
    last_transition_time: datetime | None = None

    # In a CRD, every list of conditions is a list map keyed by `type`. Only the API server checks
    # that the keys are unique.
    _list_map: ClassVar[ListMap] = ListMap("type")
