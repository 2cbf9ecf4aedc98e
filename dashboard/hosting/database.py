"""Brings the database up to date, and makes sure that it has an admin."""

import logging
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.management import call_command
from django.db import Error, connection

from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import locked

logger = logging.getLogger(__name__)

MIGRATION_LOCK = zlib.crc32(b"pilothouse migrate")
RETRY_SECONDS = 2


def sqlite_file() -> Path:
    return Path(connection.settings_dict["NAME"])


def one_line(error: Exception) -> str:
    return " ".join(str(error).split())


def prepare_embedded(folder: DataFolder) -> None:
    try:
        _prepare(folder)
    except Error as error:
        raise StartupError(f"Cannot use the database {sqlite_file()}: {one_line(error)}") from None


class OutsideDatabase:
    """Prepared from a thread that keeps trying: webhooks must be served while it is down."""

    def __init__(self, folder: DataFolder) -> None:
        self.ready = False
        self._folder = folder
        self._failure: Exception | None = None
        self._tried = threading.Event()
        self._stopping = threading.Event()

    def start(self, patience: float = 5) -> None:
        threading.Thread(target=self._keep_trying, name="migrate", daemon=True).start()
        self._tried.wait(patience)
        self.check()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()

    def _keep_trying(self) -> None:
        reported = None
        while not self._stopping.is_set():
            try:
                _prepare(self._folder)
            except Error as error:
                if one_line(error) != reported:
                    reported = one_line(error)
                    logger.warning("Cannot use the database; still trying: %s", reported)
            except Exception as error:
                self._failure = error
                return
            else:
                self.ready = True
                if reported:
                    logger.info("The database is ready")
                return
            finally:
                self._tried.set()
            self._stopping.wait(RETRY_SECONDS)


def _prepare(folder: DataFolder) -> None:
    from dashboard.accounts.bootstrap import ensure_admin

    try:
        with _migration_lock():
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
            ensure_admin(folder.path)
    finally:
        connection.close()


@contextmanager
def _migration_lock() -> Iterator[None]:
    """Replicas start together, and Django's migrations are not safe to run twice at once."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Released when the connection closes.
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
    if connection.vendor == "sqlite":
        with locked(Path(f"{sqlite_file()}.lock")):
            yield
    else:
        yield
