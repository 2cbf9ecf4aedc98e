"""Masks an object's values in the API server's errors and warnings, and keeps the other text."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pilothouse.masking.masks import add_refusal, mask
from pilothouse.masking.spellings import is_distinctive
from pilothouse.masking.values import Span, ValueFinder, masked

_STRING = r'"(?:[^"\\]|\\.)*+"'

# In Kubernetes' messages, a value follows each of these phrases. That value may not be one that the
# request sent.
_BEFORE_A_VALUE = re.compile(r"\b(?:(?:Invalid|Unsupported|Duplicate) value|Not found): ")
_TOKEN = re.compile(rf"{_STRING}|[\[{{(]|[\]}})]|: |, ")
# All text after these is masked. They begin a type error of server-side apply, and the diff of a
# Pod.
_BEFORE_ONLY_VALUES = re.compile(
    r": expected (?:boolean|string|numeric \(int or float\)|any scalar|map|list), got "
    r"|\n(?=@@ |\s+core\.PodSpec\{)"
)

# These phrases say who refused and why, so they are kept even if they match a sent value.
_EXPLANATION = re.compile(
    r"ValidatingAdmissionPolicy '[^']*'(?: with binding '[^']*')?"
    rf"|webhook {_STRING}"
    rf"|User {_STRING} cannot \w+ resource {_STRING} in API group {_STRING}"
    rf"|(?:unknown|duplicate) field {_STRING}"
    rf"|\b\w+ {_STRING} not found"
    r"|RBAC permissions not currently held:(?:\n\{.*\})*"
    r"|\b(?:field is immutable|is invalid|is forbidden)\b"
    r"|(?<![^\s\[])(?:metadata|spec|status|data|stringData)(?:\.[\w-]+|\[[^\]]*\])+(?=: )"
)
_QUOTED = re.compile(_STRING)
_BASE64 = re.compile(r"(?<![\w+/])(?:[A-Za-z0-9+/]{4})++(?:[A-Za-z0-9+/]{2,3}={1,2})?(?![\w+/])")
_MOST_CAUSES = 50
_NOT_VALUES = ("apiVersion", "kind", "metadata", "finalizers", "managedFields", "ownerReferences")


def without_values(message: str, objects: Sequence[object] = ()) -> str:
    """Mask the values in a message. `objects` are the versions of the object that it is about."""
    values = {value for obj in objects for value in _values_of(obj)}
    found = [
        *ValueFinder(values).find(message),
        *_quoted_parts(message, values),
        *_secret_data(message),
    ]
    names = ValueFinder(
        (name for obj in objects for name in _names_of(obj)), spell=lambda name: {name}
    )
    kept = [*(match.span() for match in _EXPLANATION.finditer(message)), *names.find(message)]
    outside = [(a, b) for a, b in found if not any(start <= a and b <= end for start, end in kept)]
    return mask(masked(message, [*outside, *_by_wording(message)]))


def remember_refusal(status: Mapping[str, Any], objects: Sequence[object]) -> None:
    """Mask the values in a Status wherever the run's text quotes it, as a client's error does."""
    parts = [status]
    match status:
        case {"details": {"causes": list(causes)}}:
            parts += causes[:_MOST_CAUSES]
    messages = (each.get("message") for each in parts if isinstance(each, Mapping))
    for text in (each for each in messages if isinstance(each, str)):
        if (shown := without_values(text, objects)) != text:
            add_refusal(text, shown)


def _by_wording(message: str) -> Iterator[Span]:
    end = 0
    while match := _BEFORE_A_VALUE.search(message, end):
        end = _end_of_value(message, match.end())
        yield match.end(), end
    if rest := _BEFORE_ONLY_VALUES.search(message):
        yield rest.end(), len(message)


def _end_of_value(message: str, start: int) -> int:
    """Return where the JSON or Go literal at `start` ends."""
    depth = 0
    for token in _TOKEN.finditer(message, start):
        if token[0] in ("[", "{", "("):
            depth += 1
        elif token[0] in ("]", "}", ")") and depth:
            depth -= 1
        elif not depth and not token[0].startswith('"'):
            return token.start()
    return len(message)


def _quoted_parts(message: str, values: set[str]) -> Iterator[Span]:
    """Find quoted fragments of values. A parser's error quotes the fragment at which it stopped."""
    for match in _QUOTED.finditer(message):
        part = match[0][1:-1]
        if is_distinctive(part) and any(part in value for value in values):
            yield match.start() + 1, match.end() - 1


def _secret_data(message: str) -> Iterator[Span]:
    """Find base64-encoded text. A policy's message can quote a Secret that the run never read."""
    for match in _BASE64.finditer(message):
        if len(match[0]) >= 8 and len(match[0]) % 4 == 0:
            data = base64.b64decode(match[0])
            if data.isascii() and "".join(data.decode().split()).isprintable():
                yield match.span()


def _values_of(obj: object) -> Iterator[str]:
    if isinstance(obj, list):  # This is a JSON Patch.
        yield from _leaves([each.get("value") for each in obj if isinstance(each, dict)])
    elif isinstance(obj, dict):
        fields = [*obj.items(), *_metadata_of(obj).items()]
        yield from _leaves([value for name, value in fields if name not in _NOT_VALUES])


def _names_of(obj: object) -> Iterator[str]:
    """Return the name and namespace, which stay unmasked even if a label repeats them."""
    metadata = _metadata_of(obj)
    return filter(None, _leaves([metadata.get("name"), metadata.get("namespace")]))


def _metadata_of(obj: object) -> Mapping[str, object]:
    metadata = obj.get("metadata") if isinstance(obj, dict) else None
    return metadata if isinstance(metadata, dict) else {}


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _leaves(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
