"""Add the search columns. The indexes are dropped, so that filling those need not update them."""

from django.db import migrations, models

from core_app.migrating import Batch


class Migration(migrations.Migration):
    dependencies = [("webhooks_app", "0004_no_db_defaults")]

    operations = [
        Batch(
            migrations.RemoveIndex("admission", "admission_time"),
            migrations.RemoveIndex("admission", "admission_webhook"),
            migrations.RemoveIndex("admission", "admission_outcome"),
            migrations.RemoveIndex("admission", "admission_operation"),
            migrations.RemoveIndex("admission", "admission_user"),
            migrations.RemoveIndex("admission", "admission_kind"),
            migrations.RemoveIndex("admission", "admission_namespace"),
            migrations.RemoveIndex("admission", "admission_name"),
            migrations.AddField(
                "admission", "search_text", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "admission", "search_values", models.TextField(editable=False, null=True)
            ),
        )
    ]
