"""Limit how long PostgreSQL is waited for, and hand connections on from one request to the next.

Under ASGI each request has a thread of its own, so `CONN_MAX_AGE` keeps nothing. Django's pool
would also govern the manager's threads, which count on closing a connection to end it.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, cast

from django.core.handlers.asgi import ASGIRequest
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.http import HttpRequest, HttpResponseBase

if TYPE_CHECKING:  # psycopg may not be installed
    from dashboard.database.postgresql.base import DatabaseWrapper

Handler = Callable[[HttpRequest], HttpResponseBase]

MOST_IDLE = 4
# The seconds that one statement may take.
REQUEST_PATIENCE = 10
BACKGROUND_PATIENCE = 30

_idle: deque[BaseDatabaseWrapper] = deque()


def limit_waits(connection: BaseDatabaseWrapper, seconds: float = BACKGROUND_PATIENCE) -> None:
    """SQLite has a limit of its own, on waiting for its lock."""
    if connection.vendor == "postgresql":
        cast("DatabaseWrapper", connection).set_patience(seconds)


def reuse(get_response: Handler) -> Handler:
    """A new connection costs a process, a password check, and cold caches for every query."""
    if connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        return get_response

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not isinstance(request, ASGIRequest):
            return get_response(request)
        connections[DEFAULT_DB_ALIAS] = borrowed = _borrow()
        try:
            return get_response(request)
        finally:
            # An export, which reads on after this, opens a connection of its own, with no limit.
            del connections[DEFAULT_DB_ALIAS]
            _give_back(borrowed)

    return middleware


def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def _borrow() -> BaseDatabaseWrapper:
    try:
        kept = _idle.pop()
    except IndexError:
        made = connections.create_connection(DEFAULT_DB_ALIAS)
        made.inc_thread_sharing()
        limit_waits(made, REQUEST_PATIENCE)
        return made
    # The server may have restarted or frozen since. This has Django check before the first query.
    kept.health_check_enabled, kept.health_check_done = True, False
    return kept


def _give_back(used: BaseDatabaseWrapper) -> None:
    if used.connection is None or used.errors_occurred or len(_idle) >= MOST_IDLE:
        used.close()
    else:
        _idle.append(used)
