"""Note whose each audit entry is, so that a grant can show it."""

from typing import Any

from django.db import migrations, models


def fill(apps: Any, schema_editor: object) -> None:
    """An entry that has no controller is left to those who may see every operator."""
    entries = apps.get_model("controllers_app", "AuditEntry").objects
    for pk, name in apps.get_model("controllers_app", "Operator").objects.values_list("pk", "name"):
        entries.filter(controller__operator=pk).update(operator_name=name)


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0005_kopf_and_other_operators"),
    ]

    operations = [
        migrations.AddField(
            model_name="auditentry",
            name="operator_name",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="action",
            field=models.TextField(
                choices=[
                    ("pause", "Pause"),
                    ("resume", "Resume"),
                    ("expire", "Expire"),
                    ("restore", "Restore"),
                    ("reconcile", "Reconcile"),
                    ("forget", "Forget"),
                    ("acknowledge", "Acknowledge"),
                    ("unacknowledge", "Unacknowledge"),
                    ("create-token", "Create Token"),
                    ("revoke-token", "Revoke Token"),
                    ("create-login-link", "Create Login Link"),
                    ("create-account", "Create Account"),
                    ("change-account", "Change Account"),
                    ("delete-account", "Delete Account"),
                    ("grant", "Grant"),
                    ("revoke-grant", "Revoke Grant"),
                ]
            ),
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
