"""Add the search columns. The indexes are dropped, so that filling those need not update them."""

from django.db import migrations, models

from core_app.migrating import Batch


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0011_cluster_table")]

    operations = [
        Batch(
            migrations.RemoveIndex("change", "change_time"),
            migrations.RemoveIndex("change", "change_kind"),
            migrations.RemoveIndex("change", "change_writer"),
            migrations.RemoveIndex("change", "change_namespace"),
            migrations.RemoveIndex("change", "change_name"),
            migrations.RemoveIndex("reconcile", "reconcile_time"),
            migrations.RemoveIndex("reconcile", "reconcile_controller"),
            migrations.RemoveIndex("reconcile", "reconcile_outcome"),
            migrations.RemoveIndex("reconcile", "reconcile_kind"),
            migrations.RemoveIndex("reconcile", "reconcile_namespace"),
            migrations.RemoveIndex("reconcile", "reconcile_name"),
            migrations.AddField(
                "change", "search_text", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "change", "search_values", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "reconcile", "search_long_logs", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "reconcile", "search_logs", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "reconcile", "search_text", models.TextField(editable=False, null=True)
            ),
            migrations.AddField(
                "reconcile", "search_values", models.TextField(editable=False, null=True)
            ),
        )
    ]
