"""`run` makes a new SQLite database from the models. It must be the one that migrations make."""

import re
import sqlite3
from contextlib import closing

from tests.support.command import Server, run_to_end


def described(file):
    with closing(sqlite3.connect(file)) as database:
        found = {}
        for kind, name, sql in database.execute("SELECT type, name, sql FROM sqlite_schema"):
            # A migration adds its columns and constraints at the end.
            parts = re.split(r", (?=\"\w+\" \w|CONSTRAINT)", (sql or "").partition("(")[2][:-1])
            found[kind, name] = sorted(parts) if kind == "table" else sql
        found.pop(("table", "sqlite_stat1"), None)  # the first ANALYZE makes it
        for rows in (
            "app, name FROM django_migrations",
            "app_label, model FROM django_content_type",
            "g.name, codename FROM auth_group g JOIN auth_group_permissions ON g.id = group_id "
            "JOIN auth_permission p ON p.id = permission_id",
            "codename FROM auth_permission",
        ):
            found[rows] = sorted(database.execute(f"SELECT {rows}"))
        return found


def test_it_has_the_same_tables_indexes_and_rights(tmp_path):
    migrated = tmp_path / "migrated.sqlite3"
    env = {"PILOTHOUSE_DATABASE_URL": f"sqlite:///{migrated}"}
    assert run_to_end(tmp_path, "migrate", "--data-dir", "other", env=env).status == 0

    with Server(tmp_path, "run", "--role=web").serving() as server:
        assert described(server.data / "db.sqlite3") == described(migrated)
