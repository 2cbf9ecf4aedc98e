"""The kinds of field that a search or a list can be filtered by."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches

from django.db.models import Model, Q
from django.utils import timezone

from core_app import scoping
from core_app.database import distinct_values
from core_app.history.tables import Record
from core_app.search.query import SearchError
from core_app.times import parse_moment

MAX_VALUES = 50
MAX_SUGGESTIONS = 10
_MAX_KINDS = 1000
_RECENT_RECORDS = 2500

# Returns, for each operator, the condition for its rows and the time of its latest deploy.
Deploys = Callable[[], Sequence[tuple[Q, datetime]]]


@dataclass(frozen=True)
class Field:
    """A term of a search such as `outcome:error`, which is also a query parameter of the API."""

    name: str
    help: str
    # Returns the condition for rows with any of the values, or raises SearchError.
    match: Callable[[Sequence[str]], Q]
    # Returns the values to suggest for the prefix that the user has typed.
    known: Callable[[str], Iterable[str]] = lambda prefix: ()
    choices: Sequence[str] = ()  # If there are any, no other value is allowed.
    single: bool = False  # Whether it takes only one value.

    def clean(self, values: Sequence[str]) -> tuple[str, ...]:
        """Return the distinct values, spelled as the choices are, or raise SearchError."""
        if not values:
            example = self.choices[0] if self.choices else "…"
            raise SearchError(f"{self.name}: needs a value, as in {self.name}:{example}")
        values = tuple(dict.fromkeys(map(self._choose, values) if self.choices else values))
        if len(values) > (most := 1 if self.single else MAX_VALUES):
            raise SearchError(f"{self.name} has {len(values)} values; the limit is {most}.")
        return values

    def _choose(self, value: str) -> str:
        for choice in self.choices:
            if choice.lower() == value.lower():
                return choice
        raise SearchError(f"{value!r} is not a known {self.name}. {hint(value, self.choices)}")


def hint(wrong: str, options: Iterable[str]) -> str:
    """Return a message that lists the options, and suggests the closest one."""
    by_lower = {option.lower(): option for option in options}
    close = get_close_matches(wrong.lower(), by_lower, n=1)
    guess = f"Did you mean {by_lower[close[0]]}? " if close else ""
    return f"{guess}Choose from: {', '.join(by_lower.values()) or 'nothing here'}."


def spellings(values: Sequence[str]) -> list[str]:
    """Return the values as given and in lower case, which is how most Kubernetes names are."""
    return sorted({*values, *map(str.lower, values)})


def parameter(name: str, description: str) -> Field:
    """Return a parameter that filters nothing, because its route reads the value itself."""
    return Field(name, description, lambda values: Q(), single=True)


def flag(name: str, description: str, condition: Callable[[], Q]) -> Field:
    def match(values: Sequence[str]) -> Q:
        return Q() if len(values) > 1 else condition() if values[0] == "true" else ~condition()

    return Field(name, description, match, choices=["true", "false"])


def exact(name: str, description: str) -> Field:
    return Field(name, description, lambda values: Q(**{f"{name}__in": spellings(values)}))


def _stored_values(model: type[Record], column: str, start: str, limit: int) -> list[str]:
    """Return a column's values to suggest, from `start` on.

    `distinct_values` would reveal the values of all operators. A user who sees only some operators
    therefore gets the values of recent records instead.
    """
    if not scoping.allowed_operators().is_limited:
        return distinct_values(model, column, start=start, limit=limit)
    values = set(model._default_manager.values_list(column, flat=True)[:_RECENT_RECORDS])
    return sorted(value for value in values if value and value >= start)[:limit]


def indexed(model: type[Record], name: str, description: str) -> Field:
    """Return an `exact` field for an indexed column of history, which also suggests values."""

    def known(prefix: str) -> list[str]:
        return _stored_values(model, name, prefix.lower(), MAX_SUGGESTIONS + 1)

    return Field(name, description, exact(name, description).match, known)


def kind(model: type[Record]) -> Field:
    """Return the `kind` field, which ignores case.

    It looks up the stored spelling of each kind first, so that the filter can use the index.
    """

    def known(prefix: str) -> list[str]:
        return _stored_values(model, "kind", "", _MAX_KINDS)

    def match(values: Sequence[str]) -> Q:
        wanted = {value.lower() for value in values}
        kinds = distinct_values(model, "kind", limit=_MAX_KINDS)
        return Q(kind__in=[stored for stored in kinds if stored.lower() in wanted])

    return Field("kind", "The object's kind", match, known)


def choice(name: str, description: str, choices: Sequence[str]) -> Field:
    def match(values: Sequence[str]) -> Q:
        return Q(**{f"{name}__in": values})

    return Field(name, description, match, lambda prefix: choices, choices)


def time_range(column: str, deploys: Deploys | None = None) -> tuple[Field, Field]:
    """Return the fields `since` and `until`. Given `deploys`, both accept the value `deploy`."""

    def bound(name: str, lookup: str, description: str) -> Field:
        def match(values: Sequence[str]) -> Q:
            if deploys and values[0].lower() == "deploy":
                return _around_deploys(f"{column}__{lookup}", deploys())
            try:
                return Q(**{f"{column}__{lookup}": parse_moment(values[0], timezone.now())})
            except ValueError as error:
                raise SearchError(str(error)) from None

        description += ": an ISO 8601 time, or an age such as 15m" + ", or deploy" * bool(deploys)
        offered = ["15m", "1h", "1d", "7d"] + ["deploy"] * bool(deploys)
        return Field(name, description, match, lambda _: offered, single=True)

    return bound("since", "gte", "At or after"), bound("until", "lt", "Before")


def _around_deploys(lookup: str, deploys: Sequence[tuple[Q, datetime]]) -> Q:
    """Return the condition that compares each row's time with its own operator's latest deploy."""
    if not deploys:
        raise SearchError("No deploy is on record yet.")
    times = [at for _, at in deploys]
    # This bound is redundant, but it lets the database seek in the index.
    widest = Q((lookup, min(times) if lookup.endswith("gte") else max(times)))
    return widest & Q(*(rows & Q((lookup, at)) for rows, at in deploys), _connector=Q.OR)


def related_to(model: type[Model], column: str, condition: Q) -> Q:
    """Return the condition for rows whose foreign key `column` points to a matching `model`.

    It lists the ids, because the database plans better with those than with a join.
    """
    ids = model._default_manager.filter(condition).values_list("pk", flat=True)
    return Q(**{f"{column}__in": list(ids)})


def any_case(column: str, values: Sequence[str]) -> Q:
    return Q(*((f"{column}__iexact", value) for value in values), _connector=Q.OR)


def any_case_of(name: str, description: str, column: str = "") -> Field:
    """Return a field that ignores case. It cannot use an index, so it is only for small tables."""
    return Field(name, description, lambda values: any_case(column or name, values))
