"""Compares the findings with what a receiver has been told, and marks the messages that are due."""

from collections.abc import Collection
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q

from controllers_app.models import Finding
from dashboard.notifications.models import Notice, ReceiverStatus
from dashboard.notifications.wording import facts_after_deletion, facts_of

# A finding that ends within this time is not announced.
OPENING_WAIT = timedelta(seconds=5)
# A finding's end is announced after this time. The wait doubles each time the finding reopens.
END_WAIT = timedelta(seconds=15)
LONGEST_END_WAIT = timedelta(minutes=10)

Due = Notice.Due


class _Changes(NamedTuple):
    saved: list[Notice]
    deleted: list[Notice]


def compare(status: ReceiverStatus, severities: Collection[str], now: datetime) -> None:
    """Update the receiver's notices. Take a lock only if something has changed."""
    if not any(_changes(status, severities, now)):
        return
    with transaction.atomic():
        locked = ReceiverStatus.objects.select_for_update().get(pk=status.pk)
        changes = _changes(locked, severities, now)
        for notice in changes.saved:
            notice.save()
        for notice in changes.deleted:
            notice.delete()


def _changes(status: ReceiverStatus, severities: Collection[str], now: datetime) -> _Changes:
    notices = {notice.finding_id: notice for notice in status.notices.all()}
    # A receiver is not told of its own failure, which would be over by the time the message
    # arrived.
    is_wanted = Q(resolved_at=None, severity__in=severities) & ~Q(link=status.get_absolute_url())
    rows = Finding.objects.filter(is_wanted | Q(pk__in=status.notices.values("finding_id")))
    findings = {finding.pk: finding for finding in rows.worst_first()}
    changes = _Changes([], [])
    for pk, finding in findings.items():
        if pk not in notices and not finding.resolved and not finding.acknowledged:
            notice = Notice(receiver=status, finding_id=pk, facts=facts_of(finding))
            _schedule(notice, Due.OPENING, now + OPENING_WAIT)
            changes.saved.append(notice)
    for pk, notice in notices.items():
        before = notice.due, notice.is_silenced
        found = findings.get(pk)
        if found and not found.resolved:
            is_needed = _follow_open(notice, found, severities, now)
        else:
            is_needed = _follow_ended(notice, found, status, now)
        if not is_needed:
            changes.deleted.append(notice)
        elif before != (notice.due, notice.is_silenced):
            notice.facts = facts_of(found) if found else facts_after_deletion(notice.facts)
            changes.saved.append(notice)
    return changes


def _follow_open(
    notice: Notice, finding: Finding, severities: Collection[str], now: datetime
) -> bool:
    """Update the notice of an open finding, and return whether it is still needed."""
    if finding.acknowledged or finding.severity not in severities:
        notice.due = Due.NOTHING
        notice.is_silenced = notice.is_silenced or finding.acknowledged
        # A failed attempt may still have reached the receiver, so the finding's end must be sent.
        return bool(notice.incident)
    is_news = notice.is_silenced or not notice.is_announced
    if is_news and notice.due != Due.OPENING:
        _schedule(notice, Due.OPENING, now + OPENING_WAIT)
    elif notice.due == Due.END:
        notice.due = Due.NOTHING
    notice.is_silenced = False
    return True


def _follow_ended(
    notice: Notice, finding: Finding | None, status: ReceiverStatus, now: datetime
) -> bool:
    """Update the notice of an ended or deleted finding, and return whether it is still needed."""
    if notice.due == Due.END:
        return True
    was_held_up = notice.due_at <= now and (status.failures or status.held_until > now)
    if not (notice.incident or was_held_up):
        return False
    doublings = min(finding.reopened, 10) if finding else 0
    _schedule(notice, Due.END, now + min(END_WAIT * 2**doublings, LONGEST_END_WAIT))
    return True


def _schedule(notice: Notice, due: Notice.Due, at: datetime) -> None:
    notice.due, notice.due_at = due, at
