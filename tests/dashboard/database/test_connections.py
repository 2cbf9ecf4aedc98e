"""Requests under ASGI share connections to PostgreSQL."""

import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.handlers.asgi import ASGIRequest
from django.db import connection

from dashboard.database import connections

pytestmark = [pytest.mark.django_db, pytest.mark.postgres]


@pytest.fixture(autouse=True)
def nothing_left_open():
    yield
    connections.close_idle()


def backend(request):
    with connection.cursor() as cursor:
        return cursor.execute("SELECT pg_backend_pid()").fetchone()[0]


def serve(view):
    request = ASGIRequest({"method": "GET", "path": "/"}, io.BytesIO())
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(connections.reuse(view), request).result()


def test_a_request_gets_the_connection_of_the_one_before():
    assert serve(backend) == serve(backend)


def test_requests_at_once_have_one_each_and_few_are_kept():
    def nested(depth):
        return serve(lambda request: {backend(request), *nested(depth - 1)}) if depth else set()

    first, second = nested(connections.MOST_IDLE + 2), nested(connections.MOST_IDLE + 2)
    assert len(first) == len(second) == connections.MOST_IDLE + 2
    assert len(first & second) == connections.MOST_IDLE


def test_a_connection_that_the_server_has_ended_fails_no_request():
    ended = serve(backend)
    with connection.cursor() as cursor:
        assert cursor.execute("SELECT pg_terminate_backend(%s, 20000)", [ended]).fetchone()[0]
    assert serve(backend) != ended
