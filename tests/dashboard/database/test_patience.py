"""A PostgreSQL that is slow or silent is given up on."""

import pytest
from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections

from dashboard.database.connections import limit_waits
from pilothouse.testing import eventually

pytestmark = [pytest.mark.django_db, pytest.mark.postgres]


@pytest.fixture
def other():
    made = connections.create_connection(DEFAULT_DB_ALIAS)
    yield made
    made.close()


def ask(database, query):
    with database.cursor() as cursor:
        return cursor.execute(query).fetchone()[0]


def test_a_connection_has_no_limit_until_it_is_given_one_and_then_keeps_it(other):
    def limits():
        names = ("statement_timeout", "idle_in_transaction_session_timeout")
        return [ask(other, f"SHOW {name}") for name in names]

    assert limits() == ["0", "0"]
    limit_waits(other, 45)
    assert limits() == ["45s", "45s"]
    other.close()
    assert limits() == ["45s", "45s"]


def test_a_statement_that_is_given_up_on_does_not_go_on_waiting_in_the_server(other):
    ask(connection, "SELECT pg_advisory_xact_lock(1)")
    limit_waits(other, 1)
    with pytest.raises(OperationalError):
        ask(other, "SELECT pg_advisory_lock(1)")
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    eventually(lambda: ask(connection, waiting) == 0)


def test_a_silent_server_fails_the_statement_and_ends_the_connection(other):
    limit_waits(other, 1)
    ask(other, "SELECT set_config('statement_timeout', '0', false)")  # so it says nothing
    ask(connection, "SELECT pg_advisory_xact_lock(1)")
    with pytest.raises(OperationalError, match="the server gave no answer in 3 s"):
        ask(other, "SELECT pg_advisory_lock(1)")
    assert not other.is_usable()
