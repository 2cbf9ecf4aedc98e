"""Cancels a search in the database when it takes too long."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.db import OperationalError, connection, transaction

# This is less than the 8 s after which a page's refresh reports that the server is unreachable.
SECONDS = 5.0

_SQLITE_STEPS = 100_000  # SQLite checks the deadline after this many of its instructions.
_QUERY_CANCELED = "57014"  # PostgreSQL's SQLSTATE


class SearchTimeout(Exception):
    """A search was cancelled. This is not a `DatabaseError`, because the database is working."""

    def __init__(self, seconds: float) -> None:
        super().__init__(
            f"The search was cancelled after {seconds:g} s. Narrow it with a time range such as "
            "since:1h, a field such as namespace:prod, or a longer and rarer word."
        )


@contextmanager
def time_limit() -> Iterator[None]:
    """Raise `SearchTimeout` if the block's queries take more than `SECONDS` in total."""
    limit = _sqlite_deadline if connection.vendor == "sqlite" else _postgresql_deadline
    try:
        with limit(time.monotonic() + SECONDS):
            yield
    except OperationalError as error:
        interrupted = getattr(error.__cause__, "sqlite_errorcode", 0) == sqlite3.SQLITE_INTERRUPT
        if interrupted or getattr(error.__cause__, "sqlstate", "") == _QUERY_CANCELED:
            raise SearchTimeout(SECONDS) from None
        raise


@contextmanager
def _sqlite_deadline(deadline: float) -> Iterator[None]:
    connection.ensure_connection()
    driver = connection.connection
    driver.set_progress_handler(lambda: time.monotonic() > deadline, _SQLITE_STEPS)
    try:
        yield
    finally:
        driver.set_progress_handler(None, 0)


@contextmanager
def _postgresql_deadline(deadline: float) -> Iterator[None]:
    def execute_in_time_left(execute: Callable[..., Any], *arguments: Any) -> Any:
        # A timeout of 0 would mean no limit.
        milliseconds = max(int((deadline - time.monotonic()) * 1000), 1)
        with connection.wrap_database_errors:
            # Compiling a search with the JIT takes longer than running it.
            connection.connection.execute(
                f"SET LOCAL statement_timeout = {milliseconds}; SET LOCAL jit = off"
            )
        return execute(*arguments)

    with transaction.atomic():
        with connection.execute_wrapper(execute_in_time_left):
            yield
        # A search writes nothing. Rolling back ends the settings even inside another transaction.
        transaction.set_rollback(True)
