import os

from django.db import connection


def test_the_tests_run_on_the_database_that_was_asked_for(db):
    wanted = "postgresql" if os.environ.get("PILOTHOUSE_TEST_DATABASE_URL") else "sqlite"
    assert connection.vendor == wanted
    assert "memory" not in connection.settings_dict["NAME"]
