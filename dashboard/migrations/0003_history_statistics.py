"""Give the query planner measured statistics on the history tables."""

from typing import Any

from django.db import migrations

TABLES = {
    "controllers_app_reconcile": "name, namespace, kind, controller_id",
    "webhooks_app_admission": "name, namespace, kind, webhook_id",
}


def measure(apps: object, schema_editor: Any) -> None:
    """On SQLite, ANALYZE replaces whatever `sqlite_stat1` held for the table."""
    for table, columns in TABLES.items():
        if schema_editor.connection.vendor == "postgresql":
            # These columns go together. Taken as independent, a busy object's rows would seem few.
            schema_editor.execute(
                f"CREATE STATISTICS IF NOT EXISTS {table}_object ON {columns} FROM {table}"
            )
        schema_editor.execute(f"ANALYZE {table}")


class Migration(migrations.Migration):
    dependencies = [
        ("dashboard", "0002_sign_in_cache"),
        ("controllers_app", "0001_initial"),
        ("webhooks_app", "0001_initial"),
    ]
    operations = [migrations.RunPython(measure, migrations.RunPython.noop)]
