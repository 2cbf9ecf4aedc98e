"""Acknowledges findings. An acknowledged finding stays open, but raises no verdict or alert."""

from datetime import datetime

from django.db import transaction
from django.utils import timezone

from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.ingest.resolving import keys_of
from controllers_app.models import AuditEntry, Finding, Operator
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
    earlier = finding.acknowledged_by, finding.acknowledged_reason, finding.acknowledged_until
    if finding.acknowledged and earlier == (by, reason, expires_at):
        return
    finding.acknowledged_at, finding.acknowledged_until = timezone.now(), expires_at
    finding.acknowledged_by, finding.acknowledged_reason = by, reason
    finding.acknowledged_count = finding.count
    finding.save()
    _audit(AuditEntry.Action.ACKNOWLEDGE, finding, by, reason=reason, expires_at=expires_at)


@transaction.atomic
def withdraw(finding: Finding, *, by: str) -> None:
    _lock(finding)
    if finding.acknowledged:
        finding.acknowledged_at = None
        finding.save()
        _audit(AuditEntry.Action.UNACKNOWLEDGE, finding, by)


def lapse_if_worse(finding: Finding, report: wire.Finding) -> None:
    """Remove the acknowledgement if the report shows that the finding has got worse.

    Call it before the report is copied to the row. The caller saves the row.
    """
    if not finding.acknowledged:
        return
    if report["count"] > finding.acknowledged_count:
        detail = f"It has spread to {counted(report['count'], 'object')}."
    elif not {*keys_of(report)} <= {*finding.keys, *finding.former_keys}:
        detail = "It has spread to another object."
    elif report["key"] != finding.key:
        detail = "It has another cause now."
    elif (finding.severity, report["severity"]) == ("warning", "error"):
        detail = "It has become an error."
    else:
        return
    finding.acknowledged_at = None
    _audit(AuditEntry.Action.UNACKNOWLEDGE, finding, AuditEntry.SYSTEM, detail=detail)


def _lock(finding: Finding) -> None:
    """Lock the operator's row, as workers do while they write its findings, and reload."""
    Operator.objects.select_for_update(no_key=True).get(pk=finding.operator_id)
    finding.refresh_from_db()


def _audit(action: AuditEntry.Action, finding: Finding, by: str, **details: object) -> None:
    owner = "/".join(filter(None, (str(finding.operator), str(finding.controller or ""))))
    target = f"finding {finding.pk}, {finding.code} in {owner}"
    AuditEntry.objects.create(
        action=action, by=by, target=target, operator_name=finding.operator_name, **details
    )
