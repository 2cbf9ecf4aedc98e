"""Fill the search columns of the records that are already stored."""

from typing import Any

from django.db import migrations

from core_app.history.search_columns import SearchedFields
from core_app.history.text_indexes import fill_search_columns


def fill(apps: Any, schema_editor: object) -> None:
    reconciles = SearchedFields(
        text=["error"], values=["kind", "uid", "outcome", "triggers", "writes"], has_logs=True
    )
    fill_search_columns(apps.get_model("controllers_app", "reconcile"), reconciles)
    changes = SearchedFields(text=["paths"], values=["kind", "uid", "outcome", "writer"])
    fill_search_columns(apps.get_model("controllers_app", "change"), changes)


class Migration(migrations.Migration):
    atomic = False  # In one transaction, SQLite's write-ahead log would grow as large as the table.
    dependencies = [("controllers_app", "0012_search_columns")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
