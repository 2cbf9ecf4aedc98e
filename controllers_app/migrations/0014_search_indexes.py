"""Index the records for searches by field and by word."""

from django.db import migrations, models

from core_app.history.text_indexes import text_index_operation
from core_app.migrating import Batch

INDEXES = {
    "change_time": "started_at id observed outcome kind namespace",
    "change_observed": "observed started_at id outcome kind namespace",
    "change_outcome": "outcome started_at id observed kind namespace",
    "change_kind": "kind started_at id observed outcome namespace",
    "change_namespace": "namespace started_at id observed outcome kind",
    "change_name": "name started_at id observed outcome kind namespace",
    "change_writer": "writer started_at id observed outcome kind namespace",
    "change_observed_outcome": "observed outcome started_at id kind namespace",
    "reconcile_time": "started_at id controller outcome kind namespace",
    "reconcile_controller": "controller started_at id outcome kind namespace",
    "reconcile_outcome": "outcome started_at id controller kind namespace",
    "reconcile_kind": "kind started_at id controller outcome namespace",
    "reconcile_namespace": "namespace started_at id controller outcome kind",
    "reconcile_name": "name started_at id controller outcome kind namespace",
    "reconcile_controller_outcome": "controller outcome started_at id kind namespace",
}


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0013_fill_search_columns")]

    operations = [
        Batch(
            *(
                migrations.AddIndex(
                    name.partition("_")[0], models.Index(fields=key.split(), name=name)
                )
                for name, key in INDEXES.items()
            ),
            migrations.AddIndex(
                "reconcile",
                models.Index(
                    fields=["id"],
                    condition=models.Q(search_long_logs__isnull=False),
                    name="reconcile_long_logs",
                ),
            ),
        ),
        text_index_operation(
            "controllers_app_reconcile", ["search_text", "search_values", "search_logs"]
        ),
        text_index_operation("controllers_app_change", ["search_text", "search_values"]),
    ]
