"""Turns an object into the extra variables of a run, with the spec's keys in snake case."""

import logging
import re
from typing import Any

from pilothouse.ansible.watches_file import WatchesEntry
from pilothouse.kube.kind import Object

log = logging.getLogger("pilothouse.ansible")

# With a variable such as ansible_python_interpreter, an object's author could run any program.
_RESERVED = re.compile(r"_*ansible_", re.IGNORECASE)
_ACRONYMS = ("HTTP", "URL", "IP")
_NUMBERED = re.compile(r"([A-Za-z])([0-9]+)([A-Za-z][0-9]+)")
# A single lower-case letter does not end a word, so `xID` is one word.
_WORD_BREAK = re.compile(r"(?<=[^_][a-z])(?=[A-Z])|(?<=[^_])(?=[A-Z][a-z])")


def object_variables(entry: WatchesEntry, obj: Object) -> Object:
    spec = obj["spec"] if isinstance(obj.get("spec"), dict) else {}
    variables = snake_case_keys(spec) if entry.snake_case_parameters else dict(spec)
    for name in list(filter(_RESERVED.match, variables)):
        log.warning("A spec may not set %s, which is Ansible's own. It is left out.", name)
        del variables[name]
    metadata = obj["metadata"]
    whole = re.sub(r"[.-]", "_", f"_{entry.kind.group}_{entry.kind.kind.lower()}")
    return {
        **variables,
        "ansible_operator_meta": {
            "name": metadata["name"],
            "namespace": metadata.get("namespace", ""),
        },
        whole: {**obj, "spec": spec},
        f"{whole}_spec": spec,
    }


def snake_case(key: str) -> str:
    """Convert a key exactly as the Operator SDK does, so `useHTTPS` becomes `use_http_s`."""
    text = re.sub(r"[ -]", "_", _NUMBERED.sub(r"\1_\2_\3", key).strip(" "))
    capitalized = re.match(r"[A-Z]", text)
    for acronym in _ACRONYMS:
        text = re.sub(f"{acronym}s?", _set_apart, text, count=1)
    text = _WORD_BREAK.sub("_", text).lower()
    return f"_{text}" if capitalized and text.split("_")[0].upper() not in _ACRONYMS else text


def _set_apart(acronym: re.Match[str]) -> str:
    """Put underscores around an acronym, even where one is there already, as the SDK does."""
    is_first, is_last = acronym.start() == 0, acronym.end() == len(acronym.string)
    opening = "" if is_first and not is_last else "_"
    closing = "" if is_last else "_"
    return f"{opening}{acronym[0].upper()}{closing}"


def snake_case_keys(value: Any) -> Any:
    """Convert the keys at every depth, inside lists too."""
    if isinstance(value, dict):
        return {snake_case(key): snake_case_keys(child) for key, child in value.items()}
    return [snake_case_keys(item) for item in value] if isinstance(value, list) else value
