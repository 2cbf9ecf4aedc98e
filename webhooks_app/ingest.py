"""Turn admission records and a manager's webhook paths into rows."""

from collections.abc import Sequence

from django.utils import timezone

from controllers_app.models import Operator
from core_app.history.rollups import Sample
from core_app.history.rows import MAX_KEY_CHARS, insert_rows, json_column, record_columns
from pilothouse.reports.records import AdmissionRecord
from pilothouse.reports.snapshot import WebhookInfo
from webhooks_app.models import Admission, Webhook
from webhooks_app.rollups import ADMISSION_ROLLUPS


def insert_admissions(operator_id: int, records: Sequence[AdmissionRecord]) -> None:
    ids = dict(Webhook.objects.filter(operator=operator_id).values_list("path", "id"))
    for path in sorted({record["path"] for record in records} - ids.keys()):
        # The records have overtaken the first snapshot. The path is listed once that describes it.
        ids[path] = Webhook.objects.get_or_create(
            operator_id=operator_id, path=path, defaults={"removed_at": timezone.now()}
        )[0].pk
    insert_rows(
        Admission,
        [
            {
                **record_columns(record),
                "webhook_id": ids[record["path"]],
                "outcome": _outcome(record),
                "operation": record["operation"][:MAX_KEY_CHARS],
                "user": record["user"][:MAX_KEY_CHARS],
                "dry_run": bool(record["dry_run"]),
                "allowed": bool(record["allowed"]),
                "code": int(record["code"]),
                "message": record["message"],
                "paths": json_column(record["paths"]),
                "paths_omitted": int(record["paths_omitted"]),
                "warnings": json_column(record["warnings"]),
            }
            for record in records
        ],
    )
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
    if record["allowed"]:
        return "patched" if record["paths"] else "allowed"
    return "error" if record["code"] >= 500 else "denied"
