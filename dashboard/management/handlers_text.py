"""Formats the state of kopf's handlers for a terminal, from a response of `explain/`."""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from controllers_app.explain.handlers import ending_of
from dashboard.management.tables import ago_in_sentence, paragraph, printable


def describe_handlers(handlers: Sequence[Any]) -> str:
    if not handlers:
        return ""
    return "\n".join(["", "  Handlers:", *(text for each in handlers for text in _lines(each))])


def _lines(handler: Any) -> Iterator[str]:
    indent = "    " if handler["parent_id"] is None else "      "
    yield indent + printable(f"{handler['id']} ({handler['type']}): {handler['state']}")
    yield textwrap.indent(paragraph(handler["message"], len(indent)), indent)
    if call := handler["last_call"]:
        run = f" in run {call['run']}" if call["run"] else ""
        when = ago_in_sentence(call["at"])
        error = f": {call['error']}" if call["error"] else "."
        text = f"Its last call, {when}{run}, {ending_of(call['outcome'])}{error}"
        yield textwrap.indent(paragraph(text, len(indent)), indent)
