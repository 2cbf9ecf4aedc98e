"""Django's PostgreSQL backend, made to give up on a server that has gone silent.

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
from psycopg_pool import ConnectionPool

T = TypeVar("T")

_GRACE = 2  # seconds, for a server that is alive to say that it has cancelled a statement
_IDLE_IN_TRANSACTION = 15  # seconds; a worker that hangs in mid-batch holds a lock that all need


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
    """Raise if the server stays silent too long. psycopg resumes this ten times a second."""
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
POOL = {
    "connection_class": _Connection,
    "min_size": 0,
    "max_size": 20,
    "timeout": 5,
    # By default the pool backs off for minutes, and would find a restarted server late.
    "reconnect_timeout": 2,
}


class DatabaseWrapper(base.DatabaseWrapper):
    """With no `time_limit` it waits without end, as a migration must."""

    Database = _DRIVER
    time_limit: float | None = None
    pooled = False

    @property
    def pool(self) -> ConnectionPool | None:
        if not self.pooled:
            return None
        self.settings_dict["OPTIONS"]["pool"] = POOL
        pool: ConnectionPool | None = super().pool
        return pool

    def get_new_connection(self, conn_params: dict[str, Any]) -> _Connection:
        connection = super().get_new_connection(conn_params)
        try:
            return self._limited(connection)
        except OperationalError:
            if self.pool is None:
                raise
            # The server has restarted or frozen, so the pool's other connections are dead too.
            self.pool.drain()
            return self._limited(super().get_new_connection(conn_params))

    def _limited(self, connection: _Connection) -> _Connection:
        """Set the timeouts on both sides, so that a statement we abandon releases its locks.

        The server's are sent with SET, because PgBouncer refuses settings in libpq's `options`.
        """
        if self.time_limit is None:
            return connection
        connection.autocommit = True
        connection.longest_silence = _GRACE if self.pooled else self.time_limit
        try:
            connection.execute(
                f"SET statement_timeout = '{self.time_limit:g}s'; "
                f"SET idle_in_transaction_session_timeout = '{_IDLE_IN_TRANSACTION}s'; "
                "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; "
                "SET tcp_keepalives_count = 3"
            )
        except OperationalError:
            connection.close()
            if self.pool:
                self.pool.putconn(connection)
            raise
        connection.longest_silence = self.time_limit + _GRACE
        return connection
