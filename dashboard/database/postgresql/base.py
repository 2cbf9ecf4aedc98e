"""Django's PostgreSQL backend, extended to time out when the server stops answering.

A frozen server, or a proxy that has lost its server, still acknowledges every packet. Keepalives
and `tcp_user_timeout` then notice nothing, and libpq has no read timeout.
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

_GRACE = 2  # The extra seconds that a live server gets to report that it cancelled a statement.
# PostgreSQL ends a transaction that is idle for this many seconds. A worker that hangs during a
# batch would otherwise keep a lock that the other workers need.
_IDLE_IN_TRANSACTION = 15


class _ReadTimeout(OperationalError):
    pass


class _Connection(Connection[Any]):
    read_timeout = math.inf

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        """Add the timeout to every exchange with the server, including commits and COPY."""
        try:
            return super().wait(_with_timeout(gen, self.read_timeout), *args, **kwargs)
        except _ReadTimeout:
            self.pgconn.finish()  # A late response would be mistaken for the next statement's.
            raise


def _with_timeout(exchange: PQGen[T], read_timeout: float) -> PQGen[T]:
    """Run an exchange with the server, and raise `_ReadTimeout` if the server stays silent.

    psycopg resumes this generator ten times a second, even if no data has arrived.
    """
    try:
        wanted, heard_at = next(exchange), time.monotonic()
        while True:
            if ready := (yield wanted):
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > read_timeout:
                raise _ReadTimeout(f"the server gave no answer in {read_timeout:g} s")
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
    """A connection with no `time_limit` waits indefinitely, as migrations require."""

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
        """Set timeouts on the client and on the server, so that an abandoned statement is ended.

        The server's timeouts are sent with SET, because PgBouncer refuses settings in libpq's
        `options`.
        """
        if self.time_limit is None:
            return connection
        connection.autocommit = True
        connection.read_timeout = _GRACE if self.pooled else self.time_limit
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
        connection.read_timeout = self.time_limit + _GRACE
        return connection
