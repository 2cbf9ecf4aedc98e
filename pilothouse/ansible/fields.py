"""Reads typed values from one mapping of a watches file.

A mistake is noted with its line and reading continues, so that the user sees all mistakes at once.
"""

import difflib
import logging
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pilothouse.inputs.yaml_files import BadYaml, LinedMap, located
from pilothouse.kube.kind import Object

log = logging.getLogger("pilothouse.ansible")

T = TypeVar("T")

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on"), True),
    **dict.fromkeys(("false", "no", "n", "off"), False),
}


class Fields:
    """The fields of one mapping. Keys match in any letter case. A key with no value is absent."""

    def __init__(
        self, file: str, mapping: LinedMap, known: Sequence[str], mistakes: list[BadYaml]
    ) -> None:
        self.file = file
        self.mistakes = mistakes
        self._faulty: set[str] = set()
        self.line = mapping.line
        self._values: dict[str, Any] = {}
        self._lines: dict[str, int] = {}
        spellings = {key.lower(): key for key in known}
        for written, value in mapping.items():
            line = mapping.lines.get(written, self.line)
            if key := spellings.get(written.lower()):
                self._values[key], self._lines[key] = value, line
            else:
                hint = _hint(written.lower(), spellings)
                log.warning(located(file, line, f"the unknown key {written} is ignored.{hint}"))
        self._check_repeats(mapping, spellings)

    def __contains__(self, key: str) -> bool:
        return self._values.get(key) not in (None, "")

    def add_mistake(self, cause: str, key: str) -> None:
        """Note a mistake. Only a key's first mistake is kept, since the others follow from it."""
        if key not in self._faulty:
            self._faulty.add(key)
            self.mistakes.append(BadYaml(self.file, self._lines.get(key, self.line), cause))

    def warn(self, text: str, key: str) -> None:
        log.warning(located(self.file, self._lines[key], text))

    def text(self, key: str) -> str:
        value = self._values.get(key)
        if isinstance(value, bool | list | dict):
            self.add_mistake(f"{key} must be text", key)
            return ""
        return "" if value is None else str(value).strip()

    def required(self, key: str, whose: str) -> str:
        if not (text := self.text(key)):
            self.add_mistake(f"{whose} needs a {key}", key)
        return text

    def parsed(self, key: str, parse: Callable[[str], T]) -> T | None:
        try:
            return parse(text) if (text := self.text(key)) else None
        except ValueError as error:
            self.add_mistake(str(error), key)
            return None

    def boolean(self, key: str, default: bool) -> bool:
        if key not in self:
            return default
        if (value := _BOOLEANS.get(str(self._values[key]).strip().lower())) is None:
            self.add_mistake(f"{key} must be true or false", key)
        return bool(value)

    def count(self, key: str) -> int:
        text = str(self._values[key]).strip() if key in self else "0"
        if text.isdecimal() and len(text) <= 9:
            return int(text)
        self.add_mistake(f"{key} must be a whole number, 0 or more", key)
        return 0

    def mapping(self, key: str) -> Object:
        return dict(self._mapping(key) or {})

    def sequence(self, key: str) -> list[Any]:
        if isinstance(items := self._values[key] if key in self else [], list):
            return items
        self.add_mistake(f"{key} must be a list", key)
        return []

    def section(self, key: str, known: Sequence[str]) -> "Fields | None":
        mapping = self._mapping(key)
        return None if mapping is None else Fields(self.file, mapping, known, self.mistakes)

    def sections(self, key: str, known: Sequence[str]) -> "list[Fields]":
        items = self.sequence(key)
        if len(mappings := [item for item in items if isinstance(item, LinedMap)]) < len(items):
            self.add_mistake(f"each item of {key} must be a mapping of {', '.join(known)}", key)
        return [Fields(self.file, item, known, self.mistakes) for item in mappings]

    def _mapping(self, key: str) -> LinedMap | None:
        if isinstance(value := self._values.get(key), LinedMap):
            return value
        if key in self:
            self.add_mistake(f"{key} must be a mapping, with its keys indented below it", key)
        return None

    def _check_repeats(self, mapping: LinedMap, spellings: dict[str, str]) -> None:
        """Report repeated keys. If an entry lacks its dash, YAML merges it into the one before."""
        first_lines: dict[str, int] = {}
        for written, line in mapping.written:
            if (key := spellings.get(written.lower())) is None:
                continue
            if key not in first_lines:
                first_lines[key] = line
                continue
            repeat = f"{key} is already set at line {first_lines[key]}"
            if key in ("group", "version", "kind"):
                self.mistakes.append(
                    BadYaml(self.file, line, f"{repeat}. Start each entry with '- '")
                )
                return  # The missing dash explains the other repeats too.
            log.warning(located(self.file, line, f"{repeat}. The later value is used."))


def _hint(key: str, spellings: dict[str, str]) -> str:
    near = difflib.get_close_matches(key, spellings, n=1)
    return f" Did you mean {spellings[near[0]]}?" if near else ""
