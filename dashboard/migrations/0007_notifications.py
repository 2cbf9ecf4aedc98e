"""What each receiver of notifications has been told."""

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0006_no_db_defaults"),
    ]

    operations = [
        migrations.CreateModel(
            name="ReceiverStatus",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.TextField(unique=True)),
                ("position", models.IntegerField()),
                ("service", models.TextField()),
                ("seen_at", models.DateTimeField()),
                ("held_until", models.DateTimeField()),
                ("delivered_at", models.DateTimeField(null=True)),
                ("failures", models.IntegerField(default=0)),
                ("failing_since", models.DateTimeField(null=True)),
                ("last_error", models.TextField(default="")),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("at", models.DateTimeField()),
                ("title", models.TextField()),
                ("attempts", models.IntegerField()),
                ("error", models.TextField(default="")),
                (
                    "receiver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="deliveries",
                        to="dashboard.receiverstatus",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("finding_id", models.BigIntegerField()),
                ("facts", models.JSONField()),
                (
                    "due",
                    models.TextField(
                        choices=[("", "Nothing"), ("opening", "Opening"), ("end", "End")],
                        default="",
                    ),
                ),
                ("due_at", models.DateTimeField()),
                ("is_announced", models.BooleanField(default=False)),
                ("is_silenced", models.BooleanField(default=False)),
                ("incident", models.TextField(default="")),
                (
                    "receiver",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="dashboard.receiverstatus",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
                "constraints": [
                    models.UniqueConstraint(fields=("receiver", "finding_id"), name="notice_key")
                ],
            },
        ),
    ]
