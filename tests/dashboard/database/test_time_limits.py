"""A PostgreSQL that is slow or silent is given up on."""

from concurrent.futures import ThreadPoolExecutor, wait

import psutil
import pytest
from django.db import DEFAULT_DB_ALIAS, OperationalError, connection, connections
from django.db.backends.postgresql.base import DatabaseWrapper as DjangosWrapper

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


def test_a_connection_has_no_limit_unless_it_is_given_one(other):
    def limits():
        names = ("statement_timeout", "idle_in_transaction_session_timeout")
        return [ask(other, f"SHOW {name}") for name in names]

    assert limits() == ["0", "0"]
    other.close()
    other.time_limit = 45
    assert limits() == ["45s", "15s"]


def test_a_statement_that_is_given_up_on_does_not_go_on_waiting_in_the_server(other):
    ask(connection, "SELECT pg_advisory_xact_lock(1)")
    other.time_limit = 1
    with pytest.raises(OperationalError):
        ask(other, "SELECT pg_advisory_lock(1)")
    waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    eventually(lambda: ask(connection, waiting) == 0)


def test_we_give_up_on_a_frozen_server_where_django_and_libpq_wait_on(other):
    """The reason for a backend of our own. The plain one has every limit that libpq offers."""
    limits = {"tcp_user_timeout": 1000, "keepalives_idle": 1, "keepalives_interval": 1}
    options = limits | {"keepalives_count": 1, "options": "-c statement_timeout=1000"}
    plain = DjangosWrapper({**connection.settings_dict, "OPTIONS": options}, DEFAULT_DB_ALIAS)
    plain.inc_thread_sharing()
    other.time_limit = 1
    servers = [psutil.Process(ask(each, "SELECT pg_backend_pid()")) for each in (plain, other)]
    with ThreadPoolExecutor(1) as thread:
        try:
            for server in servers:
                server.suspend()
                eventually(lambda server=server: server.status() == psutil.STATUS_STOPPED)
            plain_answer = thread.submit(ask, plain, "SELECT 1")
            with pytest.raises(OperationalError, match="the server gave no answer in 3 s"):
                ask(other, "SELECT 1")
            assert not other.is_usable()
            assert not plain_answer.done()
        finally:
            for server in servers:
                server.resume()
        wait([plain_answer])
    plain.close()
