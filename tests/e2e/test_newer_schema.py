"""A process with every role, whose database a newer release migrates."""

import sqlite3
from contextlib import closing

import pytest

from pilothouse.testing import eventually
from tests.support.widgets import configured_size, run_widget_operator, widget

NEEDS_UPGRADE = "A newer release of Pilothouse has migrated this database"


def assert_operates(server, name):
    """The defaulter gives the size, and the controller copies it."""
    server.apply(widget("held"))
    server.apply(widget(name))
    eventually(lambda: configured_size(server, name) == 1)
    assert configured_size(server, "held") is None


@pytest.mark.drill
def test_the_operator_goes_on_and_restarts_and_nothing_is_written(tmp_path):
    def has_given_up_the_database(server):
        answer = server.request("GET", "pauses/")
        assert (answer.status_code, NEEDS_UPGRADE in answer.text) == (503, True)
        return NEEDS_UPGRADE in server.stderr and server.child("worker") is None

    def sql(statement):
        with (
            closing(sqlite3.connect(tmp_path / "data/db.sqlite3", timeout=30)) as database,
            database,
        ):
            database.execute(statement)

    def contents():
        with closing(sqlite3.connect(tmp_path / "data/db.sqlite3", timeout=30)) as database:
            return list(database.iterdump())

    with run_widget_operator(tmp_path) as server:
        eventually(lambda: server.results("controllers/"))
        server.manage("pause", "widget", "-n", "default", "--name=held", "--reason=why")
        sql("INSERT INTO django_migrations VALUES (999, 'dashboard', '9999_future', '2030-01-01')")
        eventually(lambda: has_given_up_the_database(server))
        before = contents()
        assert_operates(server, "running")
        assert server.stop() == 0

    with run_widget_operator(tmp_path) as server:
        eventually(lambda: has_given_up_the_database(server))
        assert_operates(server, "restarted")
        assert contents() == before

        sql("DELETE FROM django_migrations WHERE id = 999")
        eventually(lambda: server.results("reconciles/", name="restarted"), timeout=60)
        assert "Traceback" not in server.output
