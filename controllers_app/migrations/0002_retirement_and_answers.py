"""Leases, retired operators, the objects that a finding has had, and more in the audit log."""

from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def copy_expiries(apps: Any, schema_editor: object) -> None:
    pauses = apps.get_model("controllers_app", "Pause").objects.filter(pk=models.OuterRef("pause"))
    entries = apps.get_model("controllers_app", "AuditEntry").objects.exclude(pause=None)
    entries.update(expires_at=models.Subquery(pauses.values("expires_at")))


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0001_initial"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="controller",
            options={
                "ordering": ["name", "id"],
                "permissions": [
                    ("pause_controller", "Can pause a controller"),
                    ("resume_controller", "Can resume a controller"),
                    ("reconcile_controller", "Can ask for a reconcile"),
                    (
                        "forget_controller",
                        "Can forget a controller, manager or operator that is gone",
                    ),
                ],
            },
        ),
        migrations.AddField(
            model_name="auditentry",
            name="detail",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="expires_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="auditentry",
            name="queued",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="controller",
            name="forgotten",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="controller",
            name="panics",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="finding",
            name="abandoned",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="finding",
            name="former_keys",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="finding",
            name="peak",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="manager",
            name="lease",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="operator",
            name="retired_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="reconcilerequest",
            name="entry",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="controllers_app.auditentry",
            ),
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
                    ("create-token", "Create Token"),
                    ("revoke-token", "Revoke Token"),
                    ("create-login-link", "Create Login Link"),
                    ("create-account", "Create Account"),
                    ("change-account", "Change Account"),
                    ("delete-account", "Delete Account"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="manager",
            name="exit",
            field=models.TextField(
                choices=[("clean", "Clean"), ("replaced", "Replaced"), ("forgotten", "Forgotten")],
                default="",
            ),
        ),
        migrations.RunPython(copy_expiries, migrations.RunPython.noop),
    ]
