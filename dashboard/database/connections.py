"""Sets each thread's database timeout, and makes SQLite safe against a lost file or a full disk.

On PostgreSQL, only web requests use the connection pool. The pool reports every failure to connect
as a timeout, but commands and background threads must name the real cause.
"""

import sqlite3
from collections.abc import Callable
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.db import connection
from django.http import HttpRequest, HttpResponseBase

from core_app.outages import sqlite_file

Handler = Callable[[HttpRequest], HttpResponseBase]

# The seconds that one statement may take.
REQUEST_LIMIT = 10
BACKGROUND_LIMIT = 30


def limit_waits(seconds: float | None = BACKGROUND_LIMIT, *, pooled: bool = False) -> None:
    """Set this thread's statement timeout and use of the pool. This does nothing on SQLite."""
    wrapper: Any = connection
    if wrapper.vendor == "postgresql" and (wrapper.time_limit, wrapper.pooled) != (seconds, pooled):
        wrapper.close()
        wrapper.time_limit, wrapper.pooled = seconds, pooled


def use_pool(get_response: Handler) -> Handler:
    """Middleware that gives a request a pooled connection and a short statement timeout."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not isinstance(request, ASGIRequest):
            return get_response(request)
        limit_waits(REQUEST_LIMIT, pooled=True)
        try:
            return get_response(request)
        finally:
            limit_waits(None)  # A streamed export keeps reading later, with no time limit.

    return middleware


def refuse_new_file() -> None:
    """Make SQLite fail if its file is deleted, instead of creating an empty database."""
    if connection.vendor == "sqlite":
        connection.settings_dict["OPTIONS"]["database"] = f"{sqlite_file().as_uri()}?mode=rw"


def close_failed_openings() -> None:
    """Make SQLite close a connection whose setup fails, as it does on a full disk.

    Django leaves such a connection to the garbage collector. Until it is collected, its lock keeps
    the pauses from being read.
    """
    if connection.vendor == "sqlite":
        connection.settings_dict["OPTIONS"]["factory"] = _ClosingConnection


class _ClosingConnection(sqlite3.Connection):
    def execute(self, sql: str, parameters: Any = (), /) -> sqlite3.Cursor:
        """Run the statement, and close the connection if it fails.

        Django calls this method only to set a connection up. Queries go through cursors.
        """
        try:
            return super().execute(sql, parameters)
        except sqlite3.Error:
            self.close()
            raise
