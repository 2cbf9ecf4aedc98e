"""`Quantity`, an amount of a resource. Importing this module does not load pydantic."""

from contextlib import suppress
from decimal import Decimal
from functools import total_ordering
from typing import Any, TypeAlias

from pilothouse.kube.quantities import LARGEST_INTEGER, amount_of

_EXPECTED = 'should be a whole number, or a string such as "500m", "1.5Gi" or "1e3"'

_Comparable: TypeAlias = "Quantity | str | int | Decimal"


@total_ordering
class Quantity:
    """An amount of a resource, such as `Quantity("500m")`, `Quantity("1Gi")` or `Quantity(2)`.

    Quantities compare by amount, with each other and with the strings and numbers that spell one.
    A quantity is written to the cluster exactly as it was given.

    Raises `ValueError` for a value that is not a quantity, and `TypeError` for another type.
    """

    __slots__ = ("_amount", "_spelling")

    _amount: Decimal
    _spelling: str | int

    def __init__(self, value: _Comparable, /) -> None:
        # The errors leave the value out, because it may come from an object, and errors are stored.
        if isinstance(value, Quantity):
            value = value.spelling
        elif isinstance(value, Decimal):
            value = str(value)
        elif isinstance(value, bool) or not isinstance(value, str | int):
            raise TypeError(f"A quantity {_EXPECTED}, and not a {type(value).__name__}")
        amount = amount_of(value) if isinstance(value, str) else _whole_amount(value)
        if amount is None:
            raise ValueError(f"A quantity {_EXPECTED}")
        self._amount, self._spelling = amount, value

    @property
    def amount(self) -> Decimal:
        """The amount without a unit: 0.5 for "500m", and 1024 for "1Ki"."""
        return self._amount

    @property
    def spelling(self) -> str | int:
        """The string or the whole number that represents this quantity in JSON."""
        return self._spelling

    def __str__(self) -> str:
        return str(self._spelling)

    def __repr__(self) -> str:
        return f"Quantity({self._spelling!r})"

    def __bool__(self) -> bool:
        return bool(self._amount)

    def __hash__(self) -> int:
        return hash(self._amount)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Quantity | str | int | Decimal):
            with suppress(TypeError, ValueError):
                return self._amount == Quantity(other).amount
        return NotImplemented

    def __lt__(self, other: _Comparable) -> bool:
        return self._amount < Quantity(other).amount

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic_core import PydanticCustomError, core_schema

        def validate(value: Any) -> Quantity:
            try:
                return cls(value)
            except (TypeError, ValueError):
                raise PydanticCustomError("quantity", f"A quantity {_EXPECTED}") from None

        def serialize(value: Any) -> Any:
            # An object that was read unchecked can hold any value.
            return value.spelling if isinstance(value, Quantity) else value

        return core_schema.no_info_after_validator_function(
            validate,
            core_schema.any_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(serialize),
        )

    @property
    def __pydantic_serializer__(self) -> Any:
        """Let pydantic dump a quantity that is not a field's value, such as a field's limit."""
        from pydantic_core import SchemaSerializer

        return SchemaSerializer(self.__get_pydantic_core_schema__(Quantity, None))


def _whole_amount(number: int) -> Decimal:
    if not -LARGEST_INTEGER - 1 <= number <= LARGEST_INTEGER:
        raise ValueError("A quantity that is given as a whole number must fit in 64 bits")
    return Decimal(number)
