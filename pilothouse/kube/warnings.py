"""Parses the API server's Warning headers."""

import re
from collections.abc import Sequence

from pilothouse.kube.kind import Object
from pilothouse.masking.refusals import without_values
from pilothouse.reports.records import MAX_WARNINGS
from pilothouse.reports.text import clip

_HEADER = re.compile(r'\d{3} \S+ "((?:[^"\\]|\\.)*)"')
_UNKNOWN_FIELD = re.compile(r'unknown field "(.*)"')


def read_warnings(headers: Sequence[str], *objects: Object) -> list[str]:
    """Return the warnings' texts, with the values of `objects` masked."""
    quoted = [text for header in headers for text in _HEADER.findall(header)]
    texts = (re.sub(r"\\(.)", r"\1", text) for text in quoted[:MAX_WARNINGS])
    return [clip(without_values(text, objects), 300) for text in texts]


def unknown_fields(warnings: Sequence[str]) -> list[str]:
    """Return the paths of the fields that the API server reports as unknown and has pruned."""
    return [match[1] for text in warnings if (match := _UNKNOWN_FIELD.fullmatch(text))]
