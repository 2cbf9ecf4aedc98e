"""Applies the search language to one table: parses a query, filters rows and suggests terms."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import Q, QuerySet

from core_app import scoping
from core_app.history.tables import Record
from core_app.scoping import OperatorSet
from core_app.search.fields import MAX_SUGGESTIONS, Field, hint
from core_app.search.query import Query, SearchError, Token, quote, tokenize
from core_app.search.timeout import SearchTimeout, time_limit
from core_app.search.words import containing

Row = TypeVar("Row", bound=Record)

MAX_WORDS = 40
_SHORT_NAMES = {"ns": "namespace"}


class Suggestion(NamedTuple):
    label: str
    help: str
    query: str  # The text of the search box once this suggestion is accepted.


@dataclass(frozen=True)
class Search(Generic[Row]):
    """The search over one table of records."""

    model: type[Row]
    fields: Sequence[Field]
    # Given a word, returns the condition for the controllers or webhooks that it names.
    owners_named: Callable[[str], Q] | None = None
    # Given all the terms, returns any further condition that depends on several of them.
    match_together: Callable[[Mapping[str, Sequence[str]]], Q] = lambda terms: Q()

    def rows(self) -> QuerySet[Row]:
        rows = self.model.objects.defer(*self.model.SEARCHED.columns)
        return rows.prefetch_related(f"{self.model.OWNER}__operator")

    def parse(self, text: str) -> Query:
        terms: dict[str, tuple[str, ...]] = {}
        words: list[str] = []
        for token in self._tokenize(text):
            if token.field:
                field = self._field(token.field)
                name = f"-{field.name}" if token.field.startswith("-") else field.name
                terms[name] = field.clean(terms.get(name, ()) + field.clean(token.values))
            else:
                # Text that is pasted from a page may end in the ellipsis of a truncation.
                words += filter(str.strip, (value.removesuffix("…") for value in token.values))
        if len(words) > MAX_WORDS:
            raise SearchError(f"The limit is {MAX_WORDS} words. Put a phrase in double quotes.")
        return Query(terms, tuple(words))

    def adopt(self, text: str) -> tuple[Query, Query]:
        """Split another table's search into the part that applies here, and the part that does not.

        `text` is that search as a `Query` prints it, so every unquoted `name:` is a term.
        """
        words: list[str] = []
        kept, left_out = Query(), Query()
        for token in tokenize(text, re.findall("([a-z]+):", text)):
            if not token.field:
                words += token.values
                continue
            applying = [value for value in token.values if self._applies(token.field, value)]
            kept = kept.with_term(token.field, *applying)
            others = (value for value in token.values if value not in applying)
            left_out = left_out.with_term(token.field, *others)
        return self.parse(str(Query(kept.terms, tuple(words)))), left_out

    def unsearched(self, query: Query, *, logs: OperatorSet) -> str:
        """Return a notice if the user may not search all the logs for these words, or else ""."""
        visible = scoping.visible_operators()
        if not query.words or not self.model.SEARCHED.has_logs or (visible & logs) == visible:
            return ""
        if logs:
            return (
                f"Logs and tracebacks were searched only for {', '.join(sorted(logs.names or ()))}."
                " The others need the permission view_logs."
            )
        return (
            "Logs and tracebacks were not searched. That needs the permission view_logs, "
            "which the operator group has."
        )

    def condition(self, query: Query, *, logs: OperatorSet) -> Q:
        """Return the query's condition. Logs are searched only for the operators in `logs`."""
        condition = containing(
            self.model, {word: self._owner_ids(word) for word in query.words}, logs
        )
        for name, values in query.terms.items():
            field = self._field(name)
            if not name.startswith("-"):
                condition &= field.match(values)
            elif field.choices:  # An index can find the other choices, but cannot serve NOT IN.
                condition &= field.match([other for other in field.choices if other not in values])
            else:
                condition &= ~field.match(values)
        return condition & self.match_together(query.terms)

    def suggest(self, text: str) -> list[Suggestion]:
        """Return ways to complete the text's last term, or none after a mistake or a timeout."""
        try:
            tokens = list(self._tokenize(text))
            if not tokens or (text[-1].isspace() and tokens[-1].values):
                return self._suggest_fields(text, "")
            last = tokens[-1]
            before = text[: last.start]
            if not last.field:
                return self._suggest_fields(before, last.values[0].lower())
            typed = last.values if last.values and not text.endswith(",") else (*last.values, "")
            return self._suggest_values(f"{before}{last.field}:", self._field(last.field), typed)
        except (SearchError, SearchTimeout):
            return []

    def _applies(self, name: str, value: str) -> bool:
        try:
            field = self._field(name)
            field.clean([value])
        except SearchError:
            return False
        return field.name != "repeats"  # `repeats` holds ids from the other table.

    def _owner_ids(self, word: str) -> list[int]:
        if self.owners_named is None:
            return []
        owner: Any = self.model._meta.get_field(self.model.OWNER).related_model
        return list(owner.objects.filter(self.owners_named(word)).values_list("pk", flat=True))

    def _suggest_fields(self, before: str, prefix: str) -> list[Suggestion]:
        return [
            Suggestion(f"{field.name}:", field.help, f"{before}{field.name}:")
            for field in self.fields
            if field.name.startswith(prefix)
        ]

    def _suggest_values(self, before: str, field: Field, typed: Sequence[str]) -> list[Suggestion]:
        *chosen, prefix = typed
        with time_limit():
            known = dict.fromkeys(field.known(prefix))
        values = [
            value
            for value in known
            if value and value.lower().startswith(prefix.lower()) and value not in chosen
        ]
        return [
            Suggestion(value, "", f"{before}{','.join(map(quote, [*chosen, value]))} ")
            for value in values[:MAX_SUGGESTIONS]
        ]

    def _tokenize(self, text: str) -> Iterator[Token]:
        return tokenize(text, [*(field.name for field in self.fields), *_SHORT_NAMES])

    def _field(self, typed: str) -> Field:
        name = typed.removeprefix("-")
        by_name: Mapping[str, Field] = {field.name: field for field in self.fields}
        if field := by_name.get(_SHORT_NAMES.get(name, name)):
            return field
        raise SearchError(
            f"{name!r} is not a field. {hint(name, by_name)} "
            "To look for text with a colon in it, put it in double quotes."
        )
