"""Tables for objects, deploys and questions, and the columns that acknowledge a finding."""

import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0002_retirement_and_answers"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="finding",
            options={
                "ordering": ["-first_seen", "-id"],
                "permissions": [("acknowledge_finding", "Can acknowledge a finding")],
            },
        ),
        migrations.AddField(
            model_name="finding",
            name="acknowledged_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="finding",
            name="acknowledged_by",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="finding",
            name="acknowledged_count",
            field=models.BigIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="finding",
            name="acknowledged_reason",
            field=models.TextField(db_default="", default=""),
        ),
        migrations.AddField(
            model_name="finding",
            name="acknowledged_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="finding",
            name="related",
            field=models.JSONField(db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="operator",
            name="kinds",
            field=models.JSONField(db_default=[], default=list),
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
                ]
            ),
        ),
        migrations.CreateModel(
            name="Inquiry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("asked_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("question", models.JSONField()),
                ("reply", models.JSONField(null=True)),
                (
                    "operator",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controllers_app.operator",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Deploy",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("revision", models.TextField()),
                ("previous_revision", models.TextField(null=True)),
                ("at", models.DateTimeField()),
                ("registry", models.JSONField()),
                ("changes", models.JSONField()),
                ("figures", models.JSONField(null=True)),
                (
                    "operator",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deploys",
                        to="controllers_app.operator",
                    ),
                ),
            ],
            options={
                "ordering": ["-at", "-id"],
                "default_permissions": (),
                "indexes": [models.Index(fields=["at", "id"], name="deploy_time")],
            },
        ),
        migrations.CreateModel(
            name="ReconciledObject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                (
                    "rank",
                    models.IntegerField(
                        choices=[
                            (0, "Failing"),
                            (1, "Well"),
                            (2, "Deselected"),
                            (3, "Deleted"),
                            (4, "Absent"),
                        ]
                    ),
                ),
                (
                    "outcome",
                    models.TextField(
                        choices=[
                            ("success", "Success"),
                            ("requeue", "Requeue"),
                            ("gone", "Gone"),
                            ("stale", "Stale"),
                            ("terminal", "Terminal"),
                            ("error", "Error"),
                            ("timeout", "Timeout"),
                        ]
                    ),
                ),
                ("error", models.TextField()),
                ("last_run_at", models.DateTimeField()),
                ("next_at", models.DateTimeField(null=True)),
                (
                    "controller",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controllers_app.controller",
                    ),
                ),
            ],
            options={
                "ordering": ["rank", "namespace", "name", "id"],
                "default_permissions": (),
                "indexes": [
                    models.Index(
                        fields=["rank", "namespace", "name", "id"], name="reconciled_object_order"
                    )
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("name", "namespace", "controller"), name="reconciled_object_key"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="RelatedObject",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("owner_namespace", models.TextField()),
                ("owner_name", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("written_at", models.DateTimeField(null=True)),
                ("deleted_at", models.DateTimeField(null=True)),
                (
                    "controller",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controllers_app.controller",
                    ),
                ),
            ],
            options={
                "ordering": ["-seen_at", "-id"],
                "default_permissions": (),
                "indexes": [models.Index(fields=["owner_name"], name="related_object_owner")],
                "constraints": [
                    models.UniqueConstraint(
                        fields=(
                            "name",
                            "namespace",
                            "kind",
                            "controller",
                            "owner_namespace",
                            "owner_name",
                        ),
                        name="related_object_key",
                    )
                ],
            },
        ),
    ]
