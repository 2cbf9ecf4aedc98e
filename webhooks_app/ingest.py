"""Stores admission records, and the webhook paths that a manager's snapshot lists."""

from collections.abc import Sequence

from django.utils import timezone

from controllers_app.models import Operator
from core_app.history.rollups import Sample
from core_app.history.tables import insert_records
from pilothouse.reports.records import UNANSWERED, AdmissionRecord
from pilothouse.reports.snapshot import WebhookInfo
from webhooks_app.models import ADMISSION_ROLLUPS, Admission, Webhook


def insert_admissions(operator_id: int, records: Sequence[AdmissionRecord]) -> None:
    ids = dict(Webhook.objects.filter(operator=operator_id).values_list("path", "id"))
    for path in sorted({record["path"] for record in records} - ids.keys()):
        # The records arrived before the first snapshot. The path stays hidden until a snapshot
        # describes it.
        ids[path] = Webhook.objects.get_or_create(
            operator_id=operator_id, path=path, defaults={"removed_at": timezone.now()}
        )[0].pk
    rows = (
        {**r, "webhook_id": ids[r["path"]], "outcome": _outcome(r), "trace_id": r["trace_id"] or ""}
        for r in records
    )
    insert_records(Admission, rows)
    ADMISSION_ROLLUPS.add(
        Sample(ids[r["path"]], r["started_at"], _outcome(r), r["duration_ms"]) for r in records
    )


def sync_webhooks(operator: Operator, webhooks: Sequence[WebhookInfo]) -> None:
    for info in webhooks:
        Webhook.objects.update_or_create(
            operator=operator,
            path=info["path"],
            defaults={"type": info["type"], "handlers": info["handlers"], "removed_at": None},
        )
    removed = operator.webhooks.exclude(path__in=[info["path"] for info in webhooks])
    removed.filter(removed_at=None).update(removed_at=timezone.now())


def _outcome(record: AdmissionRecord) -> str:
    if record["code"] == UNANSWERED:
        return "unanswered"
    if record["code"] >= 500 and not record["denied"]:
        return "ignored" if record["allowed"] else "error"
    if not record["allowed"]:
        return "denied"
    return "patched" if record["paths"] else "allowed"
