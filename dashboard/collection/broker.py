"""The manager's connection to Redis. A call fails quickly, and the next one reconnects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from kombu import Connection

from dashboard.celery import QUEUE, TRANSPORT_OPTIONS, app


class BrokerError(Exception):
    pass


class Broker:
    def __init__(self, url: str) -> None:
        self._url = url
        self._connection: Connection | None = None

    def send(self, task: str, args: Sequence[object]) -> None:
        with self._connected() as connection:
            app.send_task(
                task,
                args,
                connection=connection,
                ignore_result=True,
                # Celery would otherwise copy the start of the records into the worker's log lines.
                argsrepr="(…)",
                # A tenth of the bytes for Redis to hold, and for kombu to wrap and unwrap.
                compression="zlib",
            )

    def queue_is_empty(self) -> bool:
        with self._connected() as connection:
            channel: Any = connection.default_channel  # the stubs lack its methods
            return not channel.queue_declare(QUEUE).message_count

    def close(self) -> None:
        if self._connection:
            with suppress(Exception):
                self._connection.release()
        self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            if self._connection is None:
                options = TRANSPORT_OPTIONS | {"max_retries": 0}
                self._connection = app.connection_for_write(self._url, transport_options=options)
            yield self._connection
        except Exception as error:  # kombu, redis and the socket each raise their own
            self.close()
            raise BrokerError(str(error) or type(error).__name__) from error
