"""The API server's Warning headers, with the object's values cut out."""

import re
from collections.abc import Iterator, Sequence

from pilothouse.kube.kind import Object
from pilothouse.reports.records import MAX_WARNINGS
from pilothouse.reports.text import clip

_HEADER = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')
_ABOUT_A_FIELD = re.compile(r'(unknown|duplicate) field "(.*)"')
_DEPRECATION = re.compile(r"[\w./-]+ \w+ is deprecated in v\d[\w\s.,;+/-]*")
_FIELD_PATH = re.compile(r"([a-z]\w*)(?:\.\w+|\[[^\]]*\])+: ")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'|`[^`]*`""")
_WORD = re.compile(r"[^\W_]{4,}")  # a part of a value, such as the password in a URL
_LONGEST = 2000
_CUT = "…"
_MOST_VALUES = 2000


def read_warnings(headers: Sequence[str], *objects: Object) -> list[str]:
    """`objects` are the object as it was sent, as it was stored, and as it was before."""
    quoted = [text for header in headers for text in _HEADER.findall(header)]
    texts = (re.sub(r"\\(.)", r"\1", text) for text in quoted[:MAX_WARNINGS])
    return [clip(_without_values(text, objects), 300) for text in texts]


def unknown_fields(warnings: Sequence[str]) -> list[str]:
    """The paths that the API server says it has pruned."""
    matches = filter(None, map(_ABOUT_A_FIELD.fullmatch, warnings))
    return [match[2] for match in matches if match[1] == "unknown"]


def _without_values(text: str, objects: Sequence[Object]) -> str:
    """A webhook words its own warnings, so any of the object's values may stand in one unquoted."""
    if _ABOUT_A_FIELD.fullmatch(text) or _DEPRECATION.fullmatch(text):
        return text
    match = _FIELD_PATH.match(text)
    path = match[0] if match and any(match[1] in obj for obj in objects) else ""
    values = {value for obj in objects for value in _values(_content(obj))}
    # A Secret's values may be given decoded, which no comparison with the object would find.
    if len(values) > _MOST_VALUES or any(obj.get("kind") == "Secret" for obj in objects):
        return f"{path}(its text is left out, as it may hold values)"
    text = _QUOTED.sub(f'"{_CUT}"', text.removeprefix(path)[:_LONGEST])
    for value in sorted((each for each in values if each and each in text), key=len, reverse=True):
        is_unmistakable = len(value) > 5 or value.isdecimal()
        pattern = re.escape(value) if is_unmistakable else rf"(?<!\w){re.escape(value)}(?!\w)"
        text = re.sub(pattern, _CUT, text)
    parts = {part for value in values for part in _WORD.findall(value)}
    return path + _WORD.sub(lambda word: _CUT if word[0] in parts else word[0], text)


def _content(obj: Object) -> list[object]:
    metadata = obj.get("metadata") or {}
    body = [value for name, value in obj.items() if name not in ("apiVersion", "kind", "metadata")]
    return [*body, metadata.get("labels"), metadata.get("annotations")]


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _values(child)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
