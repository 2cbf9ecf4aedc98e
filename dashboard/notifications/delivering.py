"""Claims a receiver's next message, and records the result of its delivery.

Claiming and recording are each one short transaction. The message is sent between the two, with no
lock held.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from django.db import transaction

from controllers_app.models import Finding
from dashboard.notifications import wording
from dashboard.notifications.messages import Message
from dashboard.notifications.models import Notice, ReceiverStatus
from dashboard.notifications.receivers import TIMEOUT, Receiver

# A message waits at most this long for other findings that are about to be due.
GATHER = timedelta(seconds=5)
LEASE = timedelta(seconds=2 * TIMEOUT)
FIRST_RETRY = timedelta(seconds=5)
LONGEST_RETRY = timedelta(minutes=1)
KEPT_DELIVERIES = 10

Due = Notice.Due


class Claim(NamedTuple):
    status_id: int
    lease: datetime
    notices: list[Notice]
    message: Message


def retry_wait(failures: int) -> timedelta:
    return min(FIRST_RETRY * (1 << min(failures - 1, 10)), LONGEST_RETRY)


def claim(receiver: Receiver, status: ReceiverStatus, now: datetime) -> Claim | None:
    """Take the lease on the receiver and return its next message, if one is due."""
    if status.held_until > now or not _next_batch(status, now):
        return None
    lease = now + LEASE
    with transaction.atomic():
        row = ReceiverStatus.objects.filter(pk=status.pk)
        if not row.filter(held_until__lte=now).update(held_until=lease):
            return None
        notices = _next_batch(status, now)
        if notices and notices[0].due == Due.OPENING:
            notices = _with_incident(receiver, notices)
        elif receiver.kind != "plain":
            notices = _ends_for_pager(receiver, status, notices)
        if not notices:
            row.update(held_until=now)
            return None
        _refresh_facts(notices)
        Notice.objects.bulk_update(notices, ["incident", "facts"], batch_size=100)
    return Claim(status.pk, lease, notices, _message(receiver, notices))


def _next_batch(status: ReceiverStatus, now: datetime) -> list[Notice]:
    """Return the notices whose opening is due, or else those whose end is due.

    Notices that fall due close together are held until the last of them is due, so that they share
    one message.
    """
    for due in (Due.OPENING, Due.END):
        waiting = list(status.notices.filter(due=due).order_by("due_at", "pk"))
        burst = [each for each in waiting if each.due_at <= waiting[0].due_at + GATHER]
        if burst and burst[-1].due_at <= now:
            return [each for each in waiting if each.due_at <= now]
    return []


def _with_incident(receiver: Receiver, notices: list[Notice]) -> list[Notice]:
    """Give the notices an incident key, and return those that go into the next message.

    A retry keeps the key, so that a pager opens only one incident.
    """
    unannounced = (each.incident for each in notices if not each.is_announced)
    key = next(filter(None, unannounced), f"pilothouse-{uuid4().hex}")
    for notice in notices:
        notice.incident = notice.incident or key
    if receiver.kind == "plain":
        return notices
    return [each for each in notices if each.incident == notices[0].incident]


def _ends_for_pager(receiver: Receiver, status: ReceiverStatus, ends: list[Notice]) -> list[Notice]:
    """Return the notices whose end closes one incident, and delete those that close none.

    An incident is closed when the last of its findings has ended.
    """
    others = status.notices.exclude(pk__in=[each.pk for each in ends])
    still_open = set(others.values_list("incident", flat=True))
    closing = []
    for notice in ends:
        if receiver.kind == "pager" and notice.incident and notice.incident not in still_open:
            closing.append(notice)
        else:
            notice.delete()
    return [each for each in closing if each.incident == closing[0].incident]


def _refresh_facts(notices: Sequence[Notice]) -> None:
    findings = Finding.objects.worst_first().in_bulk([each.finding_id for each in notices])
    for notice in notices:
        finding = findings.get(notice.finding_id)
        # If the finding has just ended or reopened, keep the earlier facts, which match this
        # message.
        if finding and finding.resolved == (notice.due == Due.END):
            notice.facts = wording.facts_of(finding)
        elif not finding and notice.due == Due.END:
            notice.facts = wording.facts_after_deletion(notice.facts)


def _message(receiver: Receiver, notices: Sequence[Notice]) -> Message:
    findings = [(each.facts, each.is_announced) for each in notices]
    if receiver.kind == "plain":
        return wording.compose(findings, wording.CHAT_LIMIT)
    message = wording.compose(findings, wording.PAGER_LIMIT)
    tone = "success" if notices[0].due == Due.END else message.tone
    return message._replace(tone=tone, incident=notices[0].incident)


@transaction.atomic
def record(claimed: Claim, error: str, now: datetime) -> None:
    """Store the result of a delivery, and give up the lease."""
    status = ReceiverStatus.objects.select_for_update().get(pk=claimed.status_id)
    if status.held_until != claimed.lease:
        return  # The lease ran out, and another worker has taken over the message.
    status.deliveries.exclude(error="").delete()
    status.deliveries.create(
        at=now, title=claimed.message.title, attempts=status.failures + 1, error=error
    )
    for old in status.deliveries.all()[KEPT_DELIVERIES:]:
        old.delete()
    status.last_error = error
    if error:
        status.failures, status.failing_since = status.failures + 1, status.failing_since or now
        status.held_until = now + retry_wait(status.failures)
    else:
        status.failures, status.failing_since = 0, None
        status.held_until = status.delivered_at = now
        _mark_delivered(claimed.notices)
    status.save()


def _mark_delivered(notices: Sequence[Notice]) -> None:
    """Record what the receiver has been told. A finding may have changed during the delivery."""
    rows = Notice.objects.filter(pk__in=[each.pk for each in notices])
    if notices[0].due == Due.OPENING:
        rows.update(is_announced=True)
        rows.filter(due=Due.OPENING).update(due=Due.NOTHING)
    else:
        rows.delete()  # A finding that has reopened meanwhile will get a new notice.
