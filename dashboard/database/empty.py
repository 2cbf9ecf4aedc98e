"""Gives an empty SQLite database its tables at once. Running each migration takes seconds."""

from typing import Any

from django.apps import apps
from django.core.management import call_command
from django.core.management.sql import emit_post_migrate_signal
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

# Their migrations leave no rows in an empty database. Those of an app that the settings add may.
_KNOWN_APPS = {"admin", "auth", "contenttypes", "sessions"}
_KNOWN_APPS |= {"controllers_app", "dashboard", "webhooks_app"}


def create_if_empty() -> bool:
    """Returns whether it did. The tables are those that the migrations would have made."""
    if connection.vendor != "sqlite" or connection.introspection.table_names():
        return False
    migrations = MigrationLoader(None).disk_migrations
    if any(app not in _KNOWN_APPS for app, _ in migrations):
        return False
    record: Any = MigrationRecorder.Migration
    with connection.schema_editor() as editor:  # one transaction
        for model in [record, *apps.get_models()]:
            if model._meta.managed and not model._meta.proxy:
                editor.create_model(model)
        call_command("createcachetable", verbosity=0)
        record.objects.bulk_create(record(app=app, name=name) for app, name in sorted(migrations))
    emit_post_migrate_signal(0, False, connection.alias)  # permissions and groups
    return True
