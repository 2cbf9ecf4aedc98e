"""Add the tables for what each start of a manager changed."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0019_finding_groups"),
    ]

    operations = [
        migrations.AddField(
            model_name="deploy",
            name="is_restart",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="deploy",
            name="summary",
            field=models.JSONField(null=True),
        ),
        migrations.CreateModel(
            name="Start",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("revision", models.TextField(default="")),
                ("manager_identity", models.TextField(default="")),
                ("change_count", models.BigIntegerField(default=0)),
                ("last_startup_write_at", models.DateTimeField(null=True)),
                ("unknown_writes", models.BigIntegerField(default=0)),
                ("omitted_writes", models.BigIntegerField(default=0)),
                ("is_full", models.BooleanField(default=False)),
                ("has_gap", models.BooleanField(default=False)),
                ("is_settled", models.BooleanField(default=False)),
                ("health_before", models.JSONField(null=True)),
                ("health_after", models.JSONField(null=True)),
                ("last_health", models.JSONField(null=True)),
                (
                    "operator",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="starts",
                        to="controllers_app.operator",
                    ),
                ),
            ],
            options={
                "ordering": ["at"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="StartChange",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField()),
                ("at", models.DateTimeField()),
                ("owner", models.TextField()),
                ("verb", models.TextField()),
                ("api_version", models.TextField()),
                ("kind", models.TextField()),
                ("namespace", models.TextField()),
                ("name", models.TextField()),
                ("paths", models.JSONField()),
                ("restarts_pods", models.BooleanField()),
                ("has_more_paths", models.BooleanField()),
                (
                    "controller",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="controllers_app.controller",
                    ),
                ),
                (
                    "start",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="changes",
                        to="controllers_app.start",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddConstraint(
            model_name="start",
            constraint=models.UniqueConstraint(fields=("operator", "at"), name="start_key"),
        ),
        migrations.AddConstraint(
            model_name="startchange",
            constraint=models.UniqueConstraint(fields=("start", "digest"), name="start_change_key"),
        ),
    ]
