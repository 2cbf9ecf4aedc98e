"""Formats an object's health for a terminal, from a response of `explain/`."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from django.utils import timezone

from controllers_app.explain import sentences
from core_app.pages.formats import span
from dashboard.management.tables import ago_in_sentence, paragraph, printable
from dashboard.management.terminal import controller_among
from pilothouse.reports.wording import listed


def describe_health(what: str, health: str, reasons: Sequence[Any], judged: Sequence[Any]) -> str:
    """Return text with the health, its reasons, and the edits and writes of `judged`.

    `judged` holds the controllers' answers and the observation. A fact that several of them share
    is given once.
    """
    subject = f"The health of {what}" if health == "unknown" else what
    lines = [printable(f"{subject} is {health}")]
    lines += [paragraph(each["unknown_because"]) for each in judged if each["unknown_because"]]
    lines += [paragraph(_reason(each)) for each in reasons]
    facts = _facts(judged)
    unchecked = [paragraph(text) for each in judged for text in each["unchecked"]]
    blocks = ["\n".join(dict.fromkeys(lines)), *facts, "\n".join(dict.fromkeys(unchecked))]
    return "\n\n".join(filter(None, blocks))


def _reason(reason: Any) -> str:
    chain = f"{sentences.chain_of(reason)}: " if reason["chain"] else ""
    age = span((timezone.now() - datetime.fromisoformat(reason["since"])).total_seconds())
    return f"{reason['code']}, for {age}: {chain}{sentences.cause_of(reason)}"


def _facts(judged: Sequence[Any]) -> Iterator[str]:
    """Yield each distinct block of edits. If several controllers answer, a block names its own."""
    answers = [each for each in judged if "controller" in each]  # An observation has no controller.
    blocks: dict[str, list[str]] = {}
    for item in judged:
        names = blocks.setdefault(_edits(item), [])
        if "controller" in item and len(answers) > 1:
            names.append(controller_among(item, answers))
    blocks.pop("", None)
    for block, names in blocks.items():
        yield paragraph(f"In {', '.join(names)}:") + "\n" + block if names else block


def _edits(item: Any) -> str:
    lines = []
    if edit := item["last_edit"]:
        lines.append(paragraph(sentences.edit_sentences(edit, ago_in_sentence(edit["at"]))))
        lines += map(_write, edit["wrote"])
    if item["unasked"]:
        heading = "Runs made these changes although nobody had edited the object:"
        lines.append(paragraph(heading))
        lines += map(_write, item["unasked"])
    return "\n".join(lines)


def _write(write: Any) -> str:
    when = ago_in_sentence(write["at"])
    text = f"{sentences.past_tense(write)} {sentences.target_of(write)} {when}"
    paths = f": {listed(write['paths'], 5)}" if write["paths"] else ""
    return f"    {printable(text + paths)}"
