"""Index the records for searches by field and by word."""

from django.db import migrations, models

from core_app.history.text_indexes import text_index_operation
from core_app.migrating import Batch

INDEXES = {
    "admission_time": "started_at id webhook outcome kind namespace",
    "admission_webhook": "webhook started_at id outcome kind namespace",
    "admission_outcome": "outcome started_at id webhook kind namespace",
    "admission_kind": "kind started_at id webhook outcome namespace",
    "admission_namespace": "namespace started_at id webhook outcome kind",
    "admission_name": "name started_at id webhook outcome kind namespace",
    "admission_operation": "operation started_at id webhook outcome kind namespace",
    "admission_user": "user started_at id webhook outcome kind namespace",
    "admission_webhook_outcome": "webhook outcome started_at id kind namespace",
}


class Migration(migrations.Migration):
    dependencies = [("webhooks_app", "0006_fill_search_columns")]

    operations = [
        Batch(
            *(
                migrations.AddIndex(
                    name.partition("_")[0], models.Index(fields=key.split(), name=name)
                )
                for name, key in INDEXES.items()
            ),
        ),
        text_index_operation("webhooks_app_admission", ["search_text", "search_values"]),
    ]
