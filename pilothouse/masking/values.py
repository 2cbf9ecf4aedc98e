"""Finds known values in a text, in any of their spellings, and replaces them."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from pilothouse.masking.spellings import is_distinctive, spellings

MASK = "***"

Span: TypeAlias = tuple[int, int]

_PREFIX_LENGTH = 6  # A spelling that is shorter than this is masked only as a whole word.
# With up to this many prefixes, searching for each is faster than one pass over the text.
_FEW_PREFIXES = 100
_SHORTEST_CUT_VALUE = 8
_CUT = re.compile(r"…|\.\.\.|\Z")
_AFTER_A_CUT = re.compile(rf"(?:…\n?|\.\.\.)(?=([^\s.]\S{{{_SHORTEST_CUT_VALUE - 1}}}))")
_MOST_CUTS = 50  # Each ellipsis that is checked costs a pass over all the values.


class ValueFinder:
    """A set of values to search for. Their spellings are computed lazily, at the next search."""

    def __init__(
        self, values: Iterable[str] = (), *, spell: Callable[[str], Iterable[str]] = spellings
    ) -> None:
        self._spellings_of = spell
        self._added = set(values)
        self._unspelled = list(self._added)
        self._words: set[str] = set()
        # Spellings, by their first few characters.
        self._by_prefix: defaultdict[str, set[str]] = defaultdict(set)
        self._lock = threading.RLock()
        self.characters = sum(map(len, self._added))

    def __len__(self) -> int:
        return len(self._added)

    def add(self, value: str) -> None:
        with self._lock:
            if value not in self._added:
                self._added.add(value)
                self._unspelled.append(value)
                self.characters += len(value)

    def find(self, text: str) -> list[Span]:
        if not self._added:
            return []
        with self._lock:
            self._spell()
            return [*self._find_words(text), *self._find_longer(text), *self._find_ends(text)]

    def _spell(self) -> None:
        while self._unspelled:
            for each in self._spellings_of(self._unspelled.pop()):
                if len(each) < _PREFIX_LENGTH:
                    self._words.add(each)
                else:
                    self._by_prefix[each[:_PREFIX_LENGTH]].add(each)

    def _find_words(self, text: str) -> Iterator[Span]:
        for word in self._words:
            for start in _positions(word, text):
                end = start + len(word)
                if not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum():
                    yield start, end

    def _find_longer(self, text: str) -> Iterator[Span]:
        prefixes: Iterable[str] = self._by_prefix
        if len(self._by_prefix) > _FEW_PREFIXES:
            in_text = (text[at : at + _PREFIX_LENGTH] for at in range(len(text)))
            prefixes = set(filter(self._by_prefix.__contains__, in_text))
        for prefix in prefixes:
            for start in _positions(prefix, text):
                for spelling in self._by_prefix[prefix]:
                    if end := _end_of(spelling, text, start):
                        yield start, end

    def _find_ends(self, text: str) -> Iterator[Span]:
        """Find the ends of values whose start or middle was replaced by an ellipsis."""
        for cut in islice(_AFTER_A_CUT.finditer(text), _MOST_CUTS):
            for value in self._added:
                at = value.rfind(cut[1])
                if at >= 0 and text.startswith(rest := value[at:].rstrip(), cut.end()):
                    yield cut.end(), cut.end() + len(rest)


def _end_of(spelling: str, text: str, start: int) -> int | None:
    """Return where the spelling at `start` ends, or None if it is not there.

    The text may hold a truncated spelling, which ends at an ellipsis or at the end of the text.
    """
    if text.startswith(spelling, start):
        return start + len(spelling)
    if not text.startswith(spelling[:_SHORTEST_CUT_VALUE], start):
        return None
    cut = _CUT.search(text, start + _SHORTEST_CUT_VALUE, start + len(spelling) + 2)
    head = text[start : cut.start()] if cut else ""
    return start + len(head) if is_distinctive(head) and spelling.startswith(head) else None


def _positions(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, and join those that overlap or touch."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def masked(text: str, spans: Iterable[Span], replacement: str = MASK) -> str:
    kept, position = [], 0
    for start, end in _merged(spans):
        kept.append(text[position:start])
        position = end
    return replacement.join([*kept, text[position:]])
