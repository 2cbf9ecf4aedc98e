"""Add the tables in which a canary counts."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("controllers_app", "0020_starts"),
    ]

    operations = [
        migrations.CreateModel(
            name="CodeRevision",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.TextField()),
                ("led_at", models.DateTimeField()),
                ("is_accepted", models.BooleanField(default=False)),
                (
                    "operator",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="code_revisions",
                        to="controllers_app.operator",
                    ),
                ),
            ],
            options={
                "ordering": ["-led_at", "-id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Canary",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("controller", models.TextField()),
                ("counted", models.JSONField(default=list)),
                ("first_counted_at", models.DateTimeField(null=True)),
                ("has_seen_all", models.BooleanField(default=False)),
                ("accepted_at", models.DateTimeField(null=True)),
                (
                    "pause",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="canaries",
                        to="controllers_app.pause",
                    ),
                ),
                (
                    "revision",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="canaries",
                        to="controllers_app.coderevision",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "canaries",
                "default_permissions": (),
            },
        ),
        migrations.AddConstraint(
            model_name="coderevision",
            constraint=models.UniqueConstraint(
                fields=("operator", "name"), name="code_revision_key"
            ),
        ),
        migrations.AddConstraint(
            model_name="canary",
            constraint=models.UniqueConstraint(
                fields=("revision", "controller"), name="canary_key"
            ),
        ),
    ]
