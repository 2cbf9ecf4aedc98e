"""Words for controllers, reconciles and findings."""

from django import template

from controllers_app.fleet.status import ControllerStatus, PauseStatus
from controllers_app.models import Finding
from controllers_app.pages import findings, wording

register = template.Library()
register.filter("cause", wording.cause)
register.filter("audit_verb", wording.audit_verb)
register.filter("delay", wording.delay)
register.filter("effect", wording.effect)
register.filter("finding_title", findings.title)


@register.filter
def whole_pauses(status: ControllerStatus) -> list[PauseStatus]:
    return [one for one in status.pauses if not (one.pause.namespace or one.pause.name)]


@register.filter
def finding_state(finding: Finding) -> str:
    if finding.resolved:
        return "resolved"
    return "unknown" if finding.is_stale() else finding.severity


@register.filter
def lasted(finding: Finding) -> float:
    return ((finding.resolved_at or finding.last_seen) - finding.first_seen).total_seconds()
