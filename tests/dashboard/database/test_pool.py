"""Requests under ASGI share connections to PostgreSQL, through Django's pool."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.handlers.asgi import ASGIRequest
from django.db import connection

from dashboard.database.connections import use_pool
from tests.support.postgres import close_pool

pytestmark = [pytest.mark.django_db, pytest.mark.postgres]


@pytest.fixture(autouse=True)
def nothing_left_open():
    yield
    close_pool()


def ask(query, *values):
    with connection.cursor() as cursor:
        return cursor.execute(query, values).fetchone()[0]


def backend(request):
    return ask("SELECT pg_backend_pid()")


def serve(view):
    request = ASGIRequest({"method": "GET", "path": "/"}, io.BytesIO())
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(use_pool(view), request).result()


def at_once(count):
    return serve(lambda request: {backend(request), *at_once(count - 1)}) if count else set()


def test_requests_at_once_have_a_connection_each_and_later_ones_use_them_again():
    first = at_once(6)
    assert len(first) == 6
    assert serve(backend) in first


def test_a_request_has_a_time_limit():
    assert serve(lambda request: ask("SHOW statement_timeout")) == "10s"


def test_connections_that_the_server_has_ended_fail_no_request():
    ended = at_once(6)
    assert all(ask("SELECT pg_terminate_backend(%s, 20000)", pid) for pid in ended)
    assert serve(backend) not in ended
