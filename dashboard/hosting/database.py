"""Migrates the database, gives it an admin, and notices when a newer release migrates it."""

import logging
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from django.core.management import call_command
from django.db import Error, connection

from core_app.outages import explain, one_line, sqlite_file
from dashboard.accounts.bootstrap import ensure_admin
from dashboard.database import schema
from dashboard.database.connections import limit_waits, refuse_new_file
from dashboard.database.empty import create_if_empty
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import locked

logger = logging.getLogger(__name__)

MIGRATION_LOCK = zlib.crc32(b"pilothouse migrate")
RETRY_SECONDS = 2
FIRST_TRY_SECONDS = 5


class Database:
    def __init__(self, folder: DataFolder, *, with_admin: bool) -> None:
        """Only a process that signs people in is given the admin's token."""
        self.ready = False
        self._with_admin = with_admin
        self._folder = folder
        self._failure: Exception | None = None
        self._tried = threading.Event()
        self._stopping = threading.Event()

    def start(self, *, outside: bool) -> None:
        """Migrate, waiting only briefly for an outside database, since webhooks must be served."""
        if not outside:
            try:
                prepare(self._folder, with_admin=self._with_admin)
            except Error as error:
                raise StartupError(f"Cannot use the database. {explain(error)}") from None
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
            refuse_new_file()
            first_file = file = _file_identity()
            while not self._stopping.wait(RETRY_SECONDS):
                if file == first_file and (file := _file_identity()) != first_file:
                    logger.error(
                        "The database file %s has been deleted or replaced. The pauses in force "
                        "still hold, here and after a restart, but nothing more is kept. Restart.",
                        sqlite_file(),
                    )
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
                prepare(self._folder, with_admin=self._with_admin)
                self.ready = True
            except Error as error:
                if one_line(error) != reported:
                    reported = one_line(error)
                    logger.warning("Cannot use the database; still trying: %s", reported)
                self._tried.set()
                self._stopping.wait(RETRY_SECONDS)
        if self.ready and reported:
            logger.info("The database is ready")


def prepare(folder: DataFolder, *, with_admin: bool = True) -> None:
    try:
        with _migration_lock():
            schema.refuse_newer()
            if not create_if_empty():
                call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
            if with_admin:
                ensure_admin(folder.path)
    finally:
        connection.close()


def _file_identity() -> int | None:
    """SQLite goes on with a file that is deleted under it, so it takes a look to notice."""
    with suppress(OSError):
        return sqlite_file().stat().st_ino if connection.vendor == "sqlite" else None
    return None


def _migration_lock() -> AbstractContextManager[None]:
    """Let one process migrate at a time, since replicas may start together."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()  # names a missing folder, before the lock would
        return locked(Path(f"{sqlite_file()}.lock"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
    return nullcontext()  # That lock is released when the connection closes.
