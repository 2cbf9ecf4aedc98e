"""Acknowledges findings.

An acknowledged finding stays open, but is left out of the verdict and raises no alert.
"""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.finding_codes import CHECKED
from controllers_app.models import AuditEntry, CheckState, Finding, Operator
from controllers_app.models.finding_objects import members_of
from core_app.validation import WrongState, check_expiry, clean_text
from pilothouse.reports import findings as wire
from pilothouse.reports.text import counted


@transaction.atomic
def acknowledge(
    finding: Finding, *, by: str, reason: str, expires_at: datetime | None = None
) -> None:
    """Acknowledge the finding, replacing any earlier acknowledgement. A repeat changes nothing."""
    reason = clean_text("reason", reason, MAX_REASON_CHARS, required=True)
    check_expiry(expires_at)
    _lock(finding)
    if finding.resolved:
        raise WrongState("This finding is no longer open.")
    _note_expiry(finding)
    earlier = finding.acknowledged_by, finding.acknowledged_reason, finding.acknowledged_until
    if finding.acknowledged and earlier == (by, reason, expires_at):
        return
    finding.acknowledged_at, finding.acknowledged_until = timezone.now(), expires_at
    finding.acknowledged_by, finding.acknowledged_reason = by, reason
    finding.acknowledged_count, finding.acknowledged_severity = finding.count, finding.severity
    finding.save()
    _audit(AuditEntry.Action.ACKNOWLEDGE, finding, by, reason=reason, expires_at=expires_at)


@transaction.atomic
def withdraw(finding: Finding, *, by: str) -> None:
    """Remove the finding's acknowledgement, if it has one."""
    _lock(finding)
    if finding.acknowledged:
        finding.acknowledged_at = None
        finding.save()
        _audit(AuditEntry.Action.UNACKNOWLEDGE, finding, by)


def expire_acknowledgements(now: datetime) -> None:
    """Remove the acknowledgements whose time is up, and write an audit entry for each."""
    expired = Finding.objects.open().filter(acknowledged_until__lte=now)
    for finding in expired.exclude(acknowledged_at=None):
        with transaction.atomic():
            _lock(finding)
            _note_expiry(finding)


def _note_expiry(finding: Finding) -> None:
    """Remove the finding's acknowledgement if it has expired, and write an audit entry."""
    if finding.acknowledged_at and not (finding.acknowledged or finding.resolved):
        finding.acknowledged_at = None
        finding.save()
        _audit(AuditEntry.Action.UNACKNOWLEDGE, finding, AuditEntry.SYSTEM, detail="It expired.")


def withdraw_if_worse(finding: Finding, report: wire.Finding, controllers: set[str]) -> None:
    """Remove the acknowledgement if the report shows that the finding has got worse.

    Call this before the report is copied to the row. `controllers` holds the keys of the
    controllers that the acknowledgement covers. The caller saves the row.
    """
    if not finding.acknowledged:
        return
    if report["count"] > finding.acknowledged_count:
        detail = f"It has spread to {counted(report['count'], 'object')}."
    elif not {each.key for each in members_of(report)} <= {*finding.keys, *finding.former_keys}:
        detail = "It has spread to another object."
    elif not controllers.issuperset(report["controllers"]):
        detail = "It has spread to another controller."
    elif report["key"] != finding.key or _has_new_error(finding, report):
        detail = "It has another cause now."
    elif report["severity"] == "error" and "error" not in (
        finding.severity,
        finding.acknowledged_severity,
    ):
        detail = "It has become an error."
    else:
        return
    finding.acknowledged_at = None
    _audit(AuditEntry.Action.UNACKNOWLEDGE, finding, AuditEntry.SYSTEM, detail=detail)


def _has_new_error(finding: Finding, report: wire.Finding) -> bool:
    """Return whether a finding from the dashboard's checks has gained an error.

    A manager's findings need no such test, because a manager opens a new finding for a new error.
    """
    return finding.code in CHECKED and not {*report["fingerprints"]} <= {*finding.fingerprints}


def _lock(finding: Finding) -> None:
    """Take the lock that workers hold while they write the finding, and reload it."""
    if finding.code in CHECKED or finding.operator_id is None:
        CheckState.objects.select_for_update().first()
    else:
        Operator.objects.select_for_update(no_key=True).get(pk=finding.operator_id)
    finding.refresh_from_db()


def _audit(action: AuditEntry.Action, finding: Finding, by: str, **details: object) -> None:
    owner = "/".join(filter(None, (finding.owner, str(finding.controller or ""))))
    target = f"finding {finding.pk}, {finding.code}" + (owner and f" in {owner}")
    AuditEntry.objects.create(
        action=action, by=by, target=target, operator_name=finding.operator_name, **details
    )
