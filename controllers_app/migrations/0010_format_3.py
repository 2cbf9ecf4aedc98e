"""Fill in the JSON fields and the columns that managers of wire formats 1 and 2 did not report."""

import json
from typing import Any

from django.db import connection, migrations, transaction
from django.db.models import F, OuterRef, Subquery

from pilothouse.reports.old_formats import (
    to_format_3,
    upgrade_handler,
    upgrade_watch,
    upgrade_write,
)

_CHUNK = 500


def upgrade(apps: Any, schema_editor: object) -> None:
    feeds, controllers, deploys, runs = (
        apps.get_model("controllers_app", name).objects
        for name in ("Feed", "Controller", "Deploy", "Reconcile")
    )
    webhooks = apps.get_model("webhooks_app", "Webhook").objects
    _rewrite(feeds.filter(snapshot__isnull=False), "snapshot", to_format_3)
    _rewrite(controllers, "watches", lambda watches: list(map(upgrade_watch, watches)))
    _rewrite(webhooks, "handlers", lambda handlers: list(map(upgrade_handler, handlers)))
    # Without this, the next deploy would list every controller and webhook as changed.
    _rewrite(deploys, "registry", _upgrade_registry)
    of_format_1 = runs.filter(writes__0__verb__isnull=False, writes__0__warnings__isnull=True)
    _rewrite(of_format_1, "writes", lambda writes: list(map(upgrade_write, writes)))


def fill_gap_times(apps: Any, schema_editor: object) -> None:
    """Without these times, a killed manager's whole life would be shown as a gap in history."""
    feeds = apps.get_model("controllers_app", "Feed").objects
    managers = apps.get_model("controllers_app", "Manager").objects
    # What was not stored by the last heartbeat is covered by the manager's `pending_since`.
    last_seen = Subquery(managers.filter(pk=OuterRef("manager")).values("last_seen"))
    feeds.filter(last_record_at=None).update(last_record_at=last_seen)
    feeds.filter(first_led_at=None).update(first_led_at=F("diagnosing_since"))


def _upgrade_registry(registry: dict[str, Any]) -> dict[str, Any]:
    for controller in registry["controllers"].values():
        controller["watches"] = list(map(upgrade_watch, controller["watches"]))
    for webhook in registry["webhooks"].values():
        webhook["handlers"] = list(map(upgrade_handler, webhook["handlers"]))
    return registry


def _rewrite(rows: Any, column: str, convert: Any) -> None:
    """Replace a JSON column in each row. `bulk_update` would take minutes for a full history."""
    ids, model = list(rows.order_by().values_list("pk", flat=True)), rows.model
    update = f"UPDATE {model._meta.db_table} SET {column} = %s WHERE {model._meta.pk.column} = %s"
    for start in range(0, len(ids), _CHUNK):
        with transaction.atomic(), connection.cursor() as cursor:
            chunk = model.objects.filter(pk__in=ids[start : start + _CHUNK])
            values = chunk.values_list(column, "pk")
            cursor.executemany(update, [(json.dumps(convert(old)), pk) for old, pk in values])


class Migration(migrations.Migration):
    # One transaction would need as much free disk as the history takes. Every step can be repeated,
    # so an interrupted migration carries on where it stopped.
    atomic = False

    dependencies = [
        ("controllers_app", "0009_history_gaps"),
        ("webhooks_app", "0003_conversions_and_traces"),
    ]

    operations = [
        migrations.RunPython(upgrade, migrations.RunPython.noop),
        migrations.RunPython(fill_gap_times, migrations.RunPython.noop),
    ]
