"""Typed values from one mapping of a watches file. Every complaint names its line."""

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

# Keys that people expect to work, and that the Operator SDK ignores too.
_ELSEWHERE = {
    "maxworkers": "--max-concurrent-reconciles or MAX_CONCURRENT_RECONCILES_<KIND>_<GROUP>",
    "maxconcurrentreconciles": "--max-concurrent-reconciles",
    "ansibleverbosity": "--ansible-verbosity or ANSIBLE_VERBOSITY_<KIND>_<GROUP>",
    "apiversion": "group and version",
}


class Fields:
    """Keys match in any letter case, and one with no value counts as absent."""

    def __init__(self, file: str, mapping: LinedMap, known: Sequence[str]) -> None:
        self.file = file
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

    def error(self, cause: str, key: str = "") -> BadYaml:
        return BadYaml(self.file, self._lines.get(key, self.line), cause)

    def warn(self, text: str, key: str) -> None:
        log.warning(located(self.file, self._lines[key], text))

    def text(self, key: str) -> str:
        value = self._values.get(key)
        if isinstance(value, bool | list | dict):
            raise self.error(f"{key} must be text", key)
        return "" if value is None else str(value).strip()

    def required(self, key: str, whose: str) -> str:
        if not (text := self.text(key)):
            raise self.error(f"{whose} needs a {key}", key)
        return text

    def parsed(self, key: str, parse: Callable[[str], T]) -> T:
        text = self.text(key)
        try:
            return parse(text)
        except ValueError as error:
            raise self.error(str(error), key) from None

    def boolean(self, key: str, default: bool) -> bool:
        if key not in self:
            return default
        if (value := _BOOLEANS.get(str(self._values[key]).strip().lower())) is None:
            raise self.error(f"{key} must be true or false", key)
        return value

    def count(self, key: str) -> int:
        text = str(self._values[key]).strip() if key in self else "0"
        if not text.isdecimal() or len(text) > 9:
            raise self.error(f"{key} must be a whole number, 0 or more", key)
        return int(text)

    def mapping(self, key: str) -> Object:
        return dict(self._mapping(key)) if key in self else {}

    def sequence(self, key: str) -> list[Any]:
        items = self._values[key] if key in self else []
        if not isinstance(items, list):
            raise self.error(f"{key} must be a list", key)
        return items

    def section(self, key: str, known: Sequence[str]) -> "Fields | None":
        return Fields(self.file, self._mapping(key), known) if key in self else None

    def sections(self, key: str, known: Sequence[str]) -> "list[Fields]":
        items = self.sequence(key)
        if not all(isinstance(item, LinedMap) for item in items):
            raise self.error(f"each item of {key} must be a mapping of {', '.join(known)}", key)
        return [Fields(self.file, item, known) for item in items]

    def _mapping(self, key: str) -> LinedMap:
        if not isinstance(value := self._values[key], LinedMap):
            raise self.error(f"{key} must be a mapping, with its keys indented below it", key)
        return value

    def _check_repeats(self, mapping: LinedMap, spellings: dict[str, str]) -> None:
        """YAML keeps the last of a repeated key, which would lose an entry that lacks its dash."""
        first_lines: dict[str, int] = {}
        for written, line in mapping.written:
            if (key := spellings.get(written.lower())) is None:
                continue
            if key not in first_lines:
                first_lines[key] = line
                continue
            repeat = f"{key} is already set at line {first_lines[key]}"
            if key in ("group", "version", "kind"):
                raise BadYaml(self.file, line, f"{repeat}. Start each entry with '- '")
            log.warning(located(self.file, line, f"{repeat}. The later value is used."))


def _hint(key: str, spellings: dict[str, str]) -> str:
    if key in _ELSEWHERE:
        return f" Use {_ELSEWHERE[key]}."
    near = difflib.get_close_matches(key, spellings, n=1)
    return f" Did you mean {spellings[near[0]]}?" if near else ""
