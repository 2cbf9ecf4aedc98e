"""Fill the search columns of the records that are already stored."""

from typing import Any

from django.db import migrations

from core_app.history.search_columns import SearchedFields
from core_app.history.text_indexes import fill_search_columns


def fill(apps: Any, schema_editor: object) -> None:
    admissions = SearchedFields(
        text=["message", "warnings"],
        values=["kind", "uid", "outcome", "user", "operation", "paths"],
    )
    fill_search_columns(apps.get_model("webhooks_app", "admission"), admissions)


class Migration(migrations.Migration):
    atomic = False  # In one transaction, SQLite's write-ahead log would grow as large as the table.
    dependencies = [("webhooks_app", "0005_search_columns")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
