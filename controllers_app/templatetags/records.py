"""Template filters for controllers, reconciles and findings."""

from collections.abc import Mapping

from django import template
from django.contrib.auth.models import User

from controllers_app.explain.children import is_about
from controllers_app.explain.targets import Target
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus
from controllers_app.models import Finding, Reconcile
from controllers_app.pages import wording
from pilothouse.reports.records import Write

register = template.Library()
register.filter("cause", wording.cause)
register.filter("audit_verb", wording.audit_verb)
register.filter("delay", wording.delay)
register.filter("effect", wording.effect)
register.filter("writer", wording.writer)


@register.filter
def whole_pauses(status: ControllerStatus) -> list[PauseStatus]:
    """Return the pauses that cover the whole controller."""
    return [one for one in status.pauses if one.pause.is_every_object]


@register.filter
def is_paused_by(status: ControllerStatus, user: User) -> bool:
    return any(one.pause.by == user.get_username() for one in whole_pauses(status))


@register.filter
def finding_state(finding: Finding) -> str:
    if finding.acknowledged and finding.mended is False:
        return "acknowledged"
    return {True: "resolved", None: "unknown", False: finding.severity}[finding.mended]


@register.filter
def lasted(finding: Finding) -> float:
    """Return how many seconds the finding has lasted since it began or last came back."""
    return ((finding.resolved_at or finding.last_seen) - finding.open_since).total_seconds()


@register.filter
def writes_to(run: Reconcile, child: Target) -> list[Write]:
    return [write for write in run.writes if is_about(write, child)][:3]


@register.filter
def server_warnings(run: Reconcile) -> list[str]:
    return [warning for write in run.writes for warning in write["warnings"]]


@register.filter
def figure(figures: Mapping[str, object] | None, name: str) -> object:
    """Return one of a scraped operator's figures, or None if it is unknown."""
    return figures[name] if figures else None


@register.filter
def pairs(fields: dict[str, object] | str) -> list[str]:
    """Format a log line's extra fields as `name=value`.

    A template cannot use `fields.items`, because a field may be named "items". If the line has no
    extra fields, Django passes an empty string.
    """
    return [f"{name}={value}" for name, value in fields.items()] if isinstance(fields, dict) else []
