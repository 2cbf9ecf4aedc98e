"""Mark the admin's own tokens, by which it is found under any name."""

from typing import Any

from django.db import migrations, models


def mark(apps: Any, schema_editor: object) -> None:
    tokens = apps.get_model("dashboard", "ApiToken").objects.filter(user__is_superuser=True)
    tokens.filter(name__in=["admin.token", "PILOTHOUSE_ADMIN_TOKEN"]).update(made_at_start=True)


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0003_history_statistics"),
    ]

    operations = [
        migrations.AddField(
            model_name="apitoken",
            name="made_at_start",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.RunPython(mark, migrations.RunPython.noop),
    ]
