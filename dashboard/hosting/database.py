"""Migrates the database, gives it an admin, and notices when a newer release migrates it."""

import logging
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from django.core.management import call_command
from django.db import Error, connection

from dashboard.accounts.bootstrap import ensure_admin
from dashboard.database import schema
from dashboard.database.connections import limit_waits, one_line, sqlite_file
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import locked

logger = logging.getLogger(__name__)

MIGRATION_LOCK = zlib.crc32(b"pilothouse migrate")
RETRY_SECONDS = 2
FIRST_TRY_SECONDS = 5


class Database:
    def __init__(self, folder: DataFolder) -> None:
        self.ready = False
        self._folder = folder
        self._failure: Exception | None = None
        self._tried = threading.Event()
        self._stopping = threading.Event()

    def start(self, *, outside: bool) -> None:
        """Migrate, waiting only briefly for an outside database, since webhooks must be served."""
        if not outside:
            try:
                prepare(self._folder)
            except Error as error:
                cause = f"{sqlite_file()}: {one_line(error)}"
                raise StartupError(f"Cannot use the database {cause}") from None
            self.ready = True
        threading.Thread(target=self._run, name="schema", daemon=True).start()
        self._tried.wait(FIRST_TRY_SECONDS)
        self.check()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        try:
            self._prepare_until_ready()
            self._tried.set()
            limit_waits()
            while not self._stopping.wait(RETRY_SECONDS):
                try:
                    schema.refuse_newer()
                except Error:
                    connection.close()  # The parts that need the database report the outage.
        except Exception as error:
            self._failure = error
        finally:
            self._tried.set()
            connection.close()

    def _prepare_until_ready(self) -> None:
        reported = None
        while not self.ready and not self._stopping.is_set():
            try:
                prepare(self._folder)
                self.ready = True
            except Error as error:
                if one_line(error) != reported:
                    reported = one_line(error)
                    logger.warning("Cannot use the database; still trying: %s", reported)
                self._tried.set()
                self._stopping.wait(RETRY_SECONDS)
        if self.ready and reported:
            logger.info("The database is ready")


def prepare(folder: DataFolder) -> None:
    try:
        with _migration_lock():
            schema.refuse_newer()
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
            ensure_admin(folder.path)
    finally:
        connection.close()


def _migration_lock() -> AbstractContextManager[None]:
    """Let one process migrate at a time, since replicas may start together."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()  # names a missing folder, before the lock would
        return locked(Path(f"{sqlite_file()}.lock"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
    return nullcontext()  # That lock is released when the connection closes.
