"""The syntax of a search, such as `outcome:error,timeout -namespace:test "timed out"`."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import NamedTuple, Self

MAX_QUERY_CHARS = 1000

_CURLY_QUOTES = str.maketrans("“”„", '"""')  # Chat programs and phones produce these.
_QUOTED = r'"(?:[^"\\]|\\.)*"'
_FIELD = re.compile(r"(-?[A-Za-z][A-Za-z_]*)\s*:")
_ERROR_NAME = re.compile(r"[A-Z][A-Za-z]*:\s")
# These match times as the pages print them, including the spaces.
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d(?:\.\d+)?)?(?: UTC)?(?![^\s,])")
_AGE = r"\d+ (?:s|min|h|d) ago\b"
# A value may follow a space, unless it looks like the start of the next term.
_VALUE = re.compile(
    rf'(?:\s+(?!\s|{_FIELD.pattern}))?(?P<text>{_QUOTED}|{_TIME.pattern}|{_AGE}|[^\s,"]+)',
    re.DOTALL,
)
_WORD = re.compile(rf'{_QUOTED}|[^\s"]+', re.DOTALL)
_COMMA = re.compile(r"(?:\s*,)+")
_SPACE = re.compile(r"\s*")


class SearchError(ValueError):
    """The search has a mistake. The message is for the user."""


class Token(NamedTuple):
    # The field is in lower case, and keeps its "-" if it is negated. It is empty for a word.
    field: str
    values: tuple[str, ...]
    start: int


@dataclass(frozen=True)
class Query:
    """A parsed search.

    A row matches if it has every word, one value of each term, and no value of a negated term.
    """

    terms: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    words: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.terms or self.words)

    def __str__(self) -> str:
        terms = (f"{name}:{','.join(map(quote, values))}" for name, values in self.terms.items())
        return " ".join([*terms, *(quote(word, always=":" in word) for word in self.words)])

    def with_term(self, name: str, *values: str) -> Self:
        """Return a copy with these values for the field. With no values, the field is removed."""
        terms = {**self.terms, name: values}
        return replace(self, terms={name: values for name, values in terms.items() if values})


def quote(value: str, *, always: bool = False) -> str:
    if not always and re.fullmatch(r'[^\s,"()]+', value) and value not in ("OR", "AND", "NOT"):
        return value
    return '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def check_text(text: str) -> None:
    if len(text) > MAX_QUERY_CHARS:
        raise SearchError(f"This has {len(text)} characters; the limit is {MAX_QUERY_CHARS}.")
    if re.search("[\0\ud800-\udfff]", text):
        raise SearchError("This holds a NUL byte or invalid Unicode.")


def tokenize(text: str, fields: Collection[str]) -> Iterator[Token]:
    check_text(text)
    if '"' not in text:
        text = text.translate(_CURLY_QUOTES)
    at, in_error = 0, False
    while (start := _skip(_SPACE, text, at)) < len(text):
        name = _FIELD.match(text, start)
        is_term = name and _is_term(name, fields)
        # The text after an exception's name is the exception's message. In that message, a field
        # name counts as a term only if no space follows its colon.
        in_error |= bool(name and not is_term and _ERROR_NAME.match(text, start))
        if not in_error and (time := _TIME.match(text, start)):
            at = time.end()
            yield Token("at", (time[0],), start)
        elif name and is_term and not (in_error and text[name.end() :][:1].isspace()):
            values, at = _read_values(text, name.end())
            yield Token(name[1].lower(), values, start)
        elif word := _WORD.match(text, start):
            bracketed = word[0].startswith("(") and _FIELD.match(text, start + 1)
            is_logic = word[0] in ("OR", "AND", "NOT") or (
                bracketed and _is_term(bracketed, fields)
            )
            if is_logic and not in_error:
                raise SearchError(
                    "There is no OR, AND, NOT or bracket. Every term must match; write "
                    "field:a,b for either value, and -field:a to leave one out."
                )
            at = word.end()
            yield Token("", (_unquote(word[0]),), start)
        else:
            raise _unclosed(text, start)


def _is_term(name: re.Match[str], fields: Collection[str]) -> bool:
    """Whether a word before a colon is meant as a field, and is not part of pasted text.

    `KeyError: 'spec'`, a URL and the user `system:admin` are text. A misspelt field counts as a
    field, so that the user gets a hint.
    """
    word = name[1].removeprefix("-")
    if get_close_matches(word.lower(), fields, cutoff=0.8):
        return True
    has_one_value = re.match(r"[^\s:/][^\s:]*(?!\S)", name.string[name.end() :])
    return word.islower() and word != "system" and has_one_value is not None


def _read_values(text: str, at: int) -> tuple[tuple[str, ...], int]:
    values = []
    while value := _VALUE.match(text, at):
        values.append(_unquote(value["text"]))
        at = _skip(_COMMA, text, value.end())
        if at == value.end():
            return tuple(values), at
    if text.startswith('"', start := _skip(_SPACE, text, at)):
        raise _unclosed(text, start)
    return tuple(values), at


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at


def _unquote(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if text.startswith('"') else text


def _unclosed(text: str, at: int) -> SearchError:
    return SearchError(f"The quote that opens {text[at : at + 30]} is never closed.")
