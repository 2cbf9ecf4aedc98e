"""Prepares an object's health for the templates of its page."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from controllers_app.explain import sentences
from controllers_app.explain.children import Child
from controllers_app.explain.from_history import ago
from controllers_app.explain.health import Judgement
from controllers_app.explain.kinds import KnownKind
from controllers_app.explain.targets import Target, make_target
from controllers_app.models import Finding
from core_app.times import from_epoch
from pilothouse.reports.health import Reason, WarningEvent, Wrote
from pilothouse.reports.records import Identity


class Mention(NamedTuple):
    """An object that the page names."""

    target: Target
    has_page: bool  # Whether the object's own page has anything to say.


def health_context(
    judgement: Judgement, watched: Collection[KnownKind], children: Sequence[Child], now: datetime
) -> dict[str, Any]:
    written = {child.target for child in children if child.written_at}

    def mention(named: Identity) -> Mention:
        target = make_target(named["api_version"], named["kind"], named["namespace"], named["name"])
        return Mention(target, target.known_kind in watched or target in written)

    def shown_reason(reason: Reason) -> dict[str, Any]:
        chain = reason["chain"] or ([reason["object"]] if reason["object"] else [])
        return {**reason, "chain": list(map(mention, chain)), "cause": sentences.cause_of(reason)}

    def shown_write(write: Wrote) -> dict[str, Any]:
        return {
            **write,
            "did": sentences.past_tense(write),
            "target": sentences.target_of(write),
            "mention": None if sentences.is_collection(write) else mention(write),
        }

    edit = judgement.last_edit
    events = [{**each, "mention": mention(each["object"])} for each in _folded(judgement.events)]
    return {
        "judgement": judgement,
        "since": min(
            (each["since"] for each in judgement.reasons if each["health"] == judgement.health),
            default=None,
        ),
        "meaning": _meaning(judgement),
        "reasons": list(map(shown_reason, judgement.reasons)),
        "edit": sentences.edit_sentences(edit, ago(from_epoch(edit["at"]), now)) if edit else "",
        "edit_wrote": list(map(shown_write, edit["wrote"])) if edit else [],
        "unasked": list(map(shown_write, judgement.unasked)),
        "current_events": [each for each in events if each["is_current"]],
        "past_events": [each for each in events if not each["is_current"]],
    }


def is_among_reasons(finding: Finding, judgement: Judgement) -> bool:
    """Return whether the object's health reasons already say what the finding says."""
    codes: set[str] = {reason["code"] for reason in judgement.reasons}
    if judgement.health == "degraded":
        codes |= {"degraded", "not-converging"}  # These findings are made from other reasons.
    return finding.code in codes and not finding.resolved


def _folded(events: Sequence[WarningEvent]) -> list[WarningEvent]:
    """Merge Events that have the same object and reason into the newest, with their total count."""
    newest: dict[tuple[object, ...], WarningEvent] = {}
    for event in events:
        key = *event["object"].values(), event["reason"], event["is_current"]
        kept = newest.get(key)
        newest[key] = kept | {"count": kept["count"] + event["count"]} if kept else event
    return list(newest.values())


def _meaning(judgement: Judgement) -> str:
    """Explain a health that has no reasons to show."""
    if judgement.health == "unknown":
        return judgement.unknown_because or " ".join(judgement.unchecked)
    return "No problem was found." if judgement.health == "healthy" else ""
