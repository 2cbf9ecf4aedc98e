"""Give up on a server that has gone silent.

A frozen server, or a proxy that has lost its server, still acknowledges every packet. Keepalives
and `tcp_user_timeout` then notice nothing, and libpq has no timeout on reading.
"""

import math
import time
from types import SimpleNamespace
from typing import Any, TypeVar

from django.db.backends.postgresql import base
from psycopg import Connection, OperationalError
from psycopg.abc import PQGen

T = TypeVar("T")

_GRACE = 2  # seconds, for a server that is alive to say that it has cancelled a statement
_HEALTH_CHECK_PATIENCE = 2


class _Silence(OperationalError):
    pass


class _Connection(Connection[Any]):
    longest_silence = math.inf

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """psycopg waits here for every exchange with the server, commits and COPY included."""
        try:
            return super().wait(_watched(gen, self.longest_silence), *args, **kwargs)
        except _Silence:
            self.pgconn.finish()  # The answer might yet come, and be taken for the next one.
            raise


def _watched(exchange: PQGen[T], longest_silence: float) -> PQGen[T]:
    """psycopg resumes an exchange ten times a second, whether or not its socket is ready."""
    try:
        wanted, heard_at = next(exchange), time.monotonic()
        while True:
            if ready := (yield wanted):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > longest_silence:
                raise _Silence(f"the server gave no answer in {longest_silence:g} s")
            wanted = exchange.send(ready)
    except StopIteration as end:
        result: T = end.value
        return result


_DRIVER: Any = SimpleNamespace(**vars(base.DatabaseWrapper.Database))
_DRIVER.connect = _Connection.connect


class DatabaseWrapper(base.DatabaseWrapper):
    """It waits without end, as a migration must, until it is given a patience."""

    Database = _DRIVER
    _patience: float | None = None

    def set_patience(self, seconds: float) -> None:
        """Have a statement fail after so long, on this connection and those that replace it."""
        if seconds != self._patience:
            self._patience = seconds
            if self.connection:
                self._apply_patience()

    def init_connection_state(self) -> None:
        self._apply_patience()
        super().init_connection_state()

    def is_usable(self) -> bool:
        """A live server answers this check at once, so it gets less time than a statement."""
        if not self.connection or self._patience is None:
            return super().is_usable()
        usual = self.connection.longest_silence
        self.connection.longest_silence = _HEALTH_CHECK_PATIENCE
        try:
            return super().is_usable()
        finally:
            self.connection.longest_silence = usual

    def _apply_patience(self) -> None:
        """The server is told too, or what we abandon would keep its connection and its locks."""
        if self._patience is None:
            return
        self.connection.longest_silence = self._patience + _GRACE
        milliseconds = round(self._patience * 1000)
        with self.wrap_database_errors:
            self.connection.execute(
                f"SET statement_timeout = {milliseconds}; "
                f"SET idle_in_transaction_session_timeout = {milliseconds}"
            )
