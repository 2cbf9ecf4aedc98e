"""The manager's connection to Redis. A failing call returns quickly, and the next call reconnects.

This module writes Celery's messages with kombu. A second Celery app in this process would share
signals, tasks and CELERY_* variables with the operator's own app.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

from kombu import Connection, Producer

from dashboard.settings.redis_url import for_kombu
from pilothouse.reports.wire import queue_name

_TRANSPORT_OPTIONS = {
    "visibility_timeout": 10,
    "unacked_restore_interval": 2,
    "unacked_restore_throttle": 1,
    "unacked_mutex_expire": 10,
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
}


def connection_settings(url: str) -> tuple[str, dict[str, object]]:
    """Return the URL and transport options that both managers and workers give to kombu."""
    plain_url, own_options = for_kombu(url)
    return plain_url, {**_TRANSPORT_OPTIONS, **own_options}


class BrokerError(Exception):
    pass


class Broker:
    def __init__(self, url: str) -> None:
        self._url, self._options = connection_settings(url)
        self._connection: Connection | None = None

    def send(self, task: str, args: Sequence[object]) -> None:
        with self._connected() as connection:
            Producer(connection).publish(
                (args, {}, {}),
                routing_key=queue_name(),
                # Without `argsrepr`, Celery copies the records into the worker's log lines.
                headers={"lang": "py", "task": task, "id": str(uuid4()), "argsrepr": "(…)"},
                serializer="json",
                # Compression cuts a batch to about a tenth of its size.
                compression="zlib",
            )

    def queue_is_empty(self) -> bool:
        with self._connected() as connection:
            channel: Any = connection.default_channel  # The type stubs lack the channel's methods.
            return not channel.queue_declare(queue_name()).message_count

    def close(self) -> None:
        if self._connection:
            with suppress(Exception):
                self._connection.release()
        self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if self._connection is None:
                options = self._options | {"max_retries": 0}
                self._connection = Connection(self._url, transport_options=options)
            yield self._connection
        except Exception as error:  # kombu, redis and sockets raise unrelated exception types.
            self.close()
            raise BrokerError(str(error) or type(error).__name__) from error
