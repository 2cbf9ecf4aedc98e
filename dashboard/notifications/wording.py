"""Composes the messages about findings."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from django.conf import settings
from django.urls import reverse

from controllers_app.models import Finding
from core_app.pages.formats import exact
from dashboard.notifications.messages import Line, Message, Tone, plain
from pilothouse.reports.text import counted

# The limits on a message's characters. Discord refuses more than 2,000, and PagerDuty 1,024.
CHAT_LIMIT = 1900
PAGER_LIMIT = 1000

_ABANDONED = "It was not seen to end: what it was about has gone, or another finding covers it."
_UNCONFIRMED = "Nothing has confirmed this lately."
_UNANNOUNCED = "The message about its start could not be delivered in time."


class Facts(TypedDict):
    """What a message says about a finding. Its text has already been through `plain`."""

    # "closed" means that the finding is not open any more, but nothing saw the problem end.
    state: Literal["open", "unconfirmed", "resolved", "closed"]
    severity: str
    title: str
    operator: str
    cluster: str
    cause: str
    count: int
    since: str
    until: str
    path: str


def facts_of(finding: Finding) -> Facts:
    """Copy what a message needs. The snippet is left out, because it may be a stack trace."""
    facts = Facts(
        state="unconfirmed" if finding.is_stale() else "open",
        severity=finding.severity,
        title=plain(finding.title, 120),
        operator=plain(finding.operator_name, 63),
        cluster=plain(finding.cluster_name, 63),
        cause=plain(finding.message, 800),
        count=finding.count,
        since=exact(finding.open_since),
        until="",
        path=finding.get_absolute_url(),
    )
    if finding.resolved:
        facts["state"] = "closed" if finding.abandoned else "resolved"
        facts["until"] = exact(finding.resolved_at)
        # Keep only the first line. The other lines say what happens next, such as a retry.
        facts["cause"] = plain(finding.message.partition("\n")[0], 800)
    return facts


def facts_after_deletion(last: Facts) -> Facts:
    """Return the facts of a finding that has been deleted, and so has no page."""
    facts = last.copy()
    facts["path"] = reverse("findings")
    if not facts["until"]:
        facts["state"] = "closed"
    return facts


def compose(findings: Sequence[tuple[Facts, bool]], limit: int) -> Message:
    """Compose one message about findings that have opened, or about findings that have ended.

    Each finding's facts come with a flag that says whether its opening was announced.
    """
    ordered = sorted(findings, key=lambda each: (each[0]["severity"], -each[0]["count"]))
    everything = [facts for facts, _ in ordered]
    title, tone = _title(everything), _tone(everything)
    if len(ordered) == 1:
        facts, is_announced = ordered[0]
        room = limit - len(title) - _length(_details(facts, is_announced, cause=""))
        cause = _shorten(facts["cause"], room)
        return Message(title, _details(facts, is_announced, cause), tone)
    link_to_all = _link(reverse("findings"))
    room = limit - len(title) - _length([Line("And 1,000,000 more:"), link_to_all])
    lines: list[Line] = []
    for shown, (facts, is_announced) in enumerate(ordered):
        details = _details(facts, is_announced, _shorten(facts["cause"], 200))
        entry = [Line(f"{_label(facts)}: {facts['title']}"), *details, Line("")]
        if _length(lines + entry) > room:
            rest = Line(f"And {len(ordered) - shown:,} more:")
            return Message(title, [*lines, rest, link_to_all], tone)
        lines += entry
    return Message(title, lines[:-1], tone)


def _label(facts: Facts) -> str:
    is_over = facts["state"] in ("resolved", "closed")
    return (facts["state"] if is_over else facts["severity"]).capitalize()


def _title(findings: Sequence[Facts]) -> str:
    first = findings[0]
    labels = {_label(facts) for facts in findings}
    label = "Closed" if "Closed" in labels else _label(first)
    owner = ", ".join(filter(None, (first["operator"], first["cluster"])))
    title = f"{label}: {first['title']}{f' ({owner})' if owner else ''}"
    return f"{title}, and {counted(len(findings) - 1, 'more finding')}" if findings[1:] else title


def _tone(findings: Sequence[Facts]) -> Tone:
    labels = {_label(facts) for facts in findings}
    if "Error" in labels:
        return "failure"
    if "Warning" in labels:
        return "warning"
    return "info" if "Closed" in labels else "success"


def _details(facts: Facts, is_announced: bool, cause: str) -> list[Line]:
    is_resolved = facts["state"] == "resolved"
    scope = [
        facts["operator"] and f"Operator {facts['operator']}",
        facts["cluster"]
        and f"{'on cluster' if facts['operator'] else 'Cluster'} {facts['cluster']}",
    ]
    summary = [
        " ".join(filter(None, scope)),
        counted(facts["count"], "object") if facts["count"] else "",
        f"From {facts['since']} to {facts['until']}" if is_resolved else f"Since {facts['since']}",
    ]
    texts = [
        f"{'The cause was' if is_resolved else 'Cause'}: {cause}",
        " ".join(f"{part}." for part in summary if part),
    ]
    if facts["state"] == "unconfirmed":
        texts.append(_UNCONFIRMED)
    if facts["state"] == "closed":
        texts.append(_ABANDONED)
    if facts["state"] in ("resolved", "closed") and not is_announced:
        texts.append(_UNANNOUNCED)
    return [*map(Line, texts), _link(facts["path"])]


def _link(path: str) -> Line:
    if base := settings.PUBLIC_URL or settings.LISTEN_URL:
        return Line(f"{base}{path}", is_link=True)
    return Line(f"See {path} on the dashboard.")


def _length(lines: Sequence[Line]) -> int:
    return sum(len(line.text) + 2 for line in lines)


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: max(limit - 1, 0)]}…"
