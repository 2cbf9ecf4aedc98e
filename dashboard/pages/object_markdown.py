"""Writes an object's health and state as Markdown, for a chat or a ticket."""

from collections.abc import Sequence
from datetime import datetime

from controllers_app.explain import sentences
from controllers_app.explain.answers import Explanation
from controllers_app.explain.handlers import HandlerRow
from controllers_app.explain.health import Judgement
from controllers_app.explain.targets import Target
from core_app.pages import markdown
from core_app.pages.formats import exact
from core_app.pages.markdown import Markdown, code
from core_app.times import from_epoch
from pilothouse.reports.explanations import Observation
from pilothouse.reports.health import Reason


def object_markdown(
    target: Target,
    judgement: Judgement,
    explanations: Sequence[Explanation],
    observation: Observation | None,
    *,
    cluster: str,
    now: datetime,
    url: str,
) -> Markdown:
    """Return the health, its reasons and each controller's answer, with absolute times."""
    edit = judgement.last_edit
    where_and_when = {
        "Cluster": code(cluster),
        "API version": code(target.api_version),
        "As of": exact(now),
    }
    return markdown.document(
        markdown.heading(code(str(target)), _health(judgement)),
        markdown.facts(where_and_when),
        judgement.unknown_because,
        *map(_reason, judgement.reasons),
        sentences.edit_sentences(edit, f"at {exact(from_epoch(edit['at']))}") if edit else "",
        markdown.section("Observed", observation["message"] if observation else ""),
        *map(_answer, explanations),
        markdown.section("Not checked", markdown.bullets(judgement.unchecked)),
        markdown.link("Open in Pilothouse", url),
    )


def _health(judgement: Judgement) -> str:
    if judgement.health == "unknown":
        return "has an unknown health"
    return f"is {judgement.health}" if judgement.health else ""


def _reason(reason: Reason) -> Markdown:
    title = markdown.text(code(reason["code"]), f"since {exact(from_epoch(reason['since']))}")
    return markdown.section(title, markdown.block(reason["message"]))


def _answer(one: Explanation) -> Markdown:
    controller, answer = one.controller, one.answer
    title = markdown.text(
        answer["state"].capitalize(),
        "in the controller",
        code(f"{controller.operator}/{controller.name}"),
    )
    fix = answer["fix"] and f"Fix: {answer['fix']}"
    handlers = markdown.bullets(map(_handler, one.handlers))
    return markdown.section(title, answer["message"], fix, handlers)


def _handler(row: HandlerRow) -> Markdown:
    handler, call = row.answer, row.last_call
    parts = [
        code(handler["id"]),
        f"({handler['type']}):",
        f"{handler['state']}.",
        handler["message"],
    ]
    if call:
        ending = f"Its last call, at {exact(call.at)}, {call.ending}"
        parts += [f"{ending}:", code(call.error)] if call.error else [f"{ending}."]
    return markdown.text(*parts)
