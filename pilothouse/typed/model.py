"""`Model`: a part of an object, such as its spec."""

from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel

from pilothouse.kube.kind import Object, checks_off
from pilothouse.typed.shapes import Inexpressible, shape_of_model
from pilothouse.typed.values import key_of

M = TypeVar("M", bound=BaseModel)


class Model(BaseModel):
    """Its fields are snake_case here, and camelCase in the cluster.

    Fields that the class does not know are kept when they are read, and refused when they are set.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="allow",
        hide_input_in_errors=True,  # or an object's values would reach history
        protected_namespaces=(),
        strict=True,
        use_attribute_docstrings=True,
        validate_assignment=True,
    )

    _is_ours: ClassVar[bool] = True

    if not TYPE_CHECKING:  # a type checker works these out from the fields

        def __init__(self, /, **fields):
            data = {_key(type(self), name): value for name, value in fields.items()}
            if checks_off.get():
                self.__setstate__(unchecked(type(self), data).__getstate__())
            else:
                super().__init__(**data)
            self.model_fields_set.update(fields.keys() & type(self).model_fields.keys())

        __init__.__pydantic_base_init__ = True  # so that reading an object does not call it

        def __setattr__(self, name, value):
            if not name.startswith("_"):
                value = shape_of_model(type(self)).fields[_key(type(self), name)].read(value)
            if checks_off.get() and not name.startswith("_"):
                vars(self)[name] = value
                self.model_fields_set.add(name)
            else:
                super().__setattr__(name, value)

    @model_validator(mode="wrap")
    @classmethod
    def _read(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        return validate(cls._as_read(data) if isinstance(data, dict) else data)

    @classmethod
    def _as_read(cls, data: Object) -> Object:
        return shape_of_model(cls).read_fields(data)

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        """Refuse the class as it is defined, if a CRD cannot say what it says."""
        decorators = cls.__pydantic_decorators__
        validators: dict[str, Any] = {**decorators.field_validators, **decorators.model_validators}
        for name, each in validators.items():
            if name != "_read":
                where = ".".join([cls.__name__, *getattr(each.info, "fields", ())[:1]])
                raise Inexpressible(
                    f"{where}: the API server cannot run {name}; use a Rule or `add_validator`"
                )
        shape_of_model(cls)
        for name, field in cls.model_fields.items():
            if not field.is_required() and field.default is not None:
                try:
                    default = field.get_default(call_default_factory=True)
                    _adapter(cls, name).validate_python(default, strict=True)
                except ValidationError as error:
                    problem = error.errors()[0]["msg"]
                    raise Inexpressible(
                        f"{cls.__name__}.{name}: its default does not fit: {problem}"
                    ) from None


def _key(model: type[BaseModel], name: str) -> str:
    if field := model.model_fields.get(name):
        return key_of(name, field)
    if name in shape_of_model(model).fields:
        return name
    known = ", ".join(model.model_fields)
    raise TypeError(f"{model.__name__} has no field {name!r}. It has: {known}")


@cache
def _adapter(model: type[BaseModel], name: str) -> TypeAdapter[Any]:
    field = model.model_fields[name]
    annotation: Any = Annotated[field.annotation, None, *field.metadata]
    return TypeAdapter(annotation)


def unchecked(model: type[M], data: Object) -> M:
    """A value that does not fit is kept as it is, and a missing required one is empty."""
    shape, values, missing = shape_of_model(model), {}, {}
    data = getattr(model, "_as_read", shape.read_fields)(data)
    for name, field in model.model_fields.items():
        key = key_of(name, field)
        inner = shape.fields[key]
        if key in data:
            value = data.pop(key)
            try:
                values[name] = _adapter(model, name).validate_python(value, strict=True)
            except ValidationError:
                values[name] = _unchecked_value(inner, value)
        elif field.is_required():
            missing[name] = unchecked(inner.model, {}) if inner.model else inner.empty()
    made = model.model_construct(set(values))
    vars(made).update(values, **missing)
    object.__setattr__(made, "__pydantic_extra__", data)
    return made


def _unchecked_value(shape: Any, value: Any) -> Any:
    if shape.model and isinstance(value, dict):
        return unchecked(shape.model, value)
    if shape.item and isinstance(value, list):
        return [_unchecked_value(shape.item, each) for each in value]
    if shape.item and isinstance(value, dict):
        return {key: _unchecked_value(shape.item, each) for key, each in value.items()}
    return value


class Condition(Model):
    """One aspect of an object's state."""

    type: str
    status: Literal["True", "False", "Unknown"]
    reason: str | None = None
    message: str | None = None
    observed_generation: int | None = None
    last_transition_time: datetime | None = None
