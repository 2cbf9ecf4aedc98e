"""Migrates the database, creates the admin user, and notices if a newer release migrates it."""

import logging
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from django.core.management import call_command
from django.db import Error, connection

from core_app.outages import explain, is_disk_full, one_line, sqlite_file
from dashboard.accounts.bootstrap import ensure_admin
from dashboard.database import schema
from dashboard.database.connections import close_failed_openings, limit_waits, refuse_new_file
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import locked

logger = logging.getLogger(__name__)

MIGRATION_LOCK = zlib.crc32(b"pilothouse migrate")
RETRY_SECONDS = 2
LONGEST_RETRY_SECONDS = 30
FIRST_TRY_SECONDS = 5


class Database:
    def __init__(self, folder: DataFolder, *, with_admin: bool, beside_manager: bool) -> None:
        """Set `with_admin` only in a process that signs people in, as it needs the admin's token.

        A newer schema ends the process, unless `beside_manager` is set. A manager's operator must
        keep running.
        """
        self.ready = False
        self.is_newer = False
        self._with_admin = with_admin
        self._beside_manager = beside_manager
        self._folder = folder
        self._reported: str | None = None  # The last logged reason why the database is not ready.
        self._retry_after = RETRY_SECONDS
        self._failure: Exception | None = None
        self._tried = threading.Event()
        self._stopping = threading.Event()

    def start(self, *, outside: bool) -> None:
        """Migrate the database, and start the thread that watches its schema.

        This waits only briefly for an `outside` database, because webhooks must be served even
        while that database is down.
        """
        close_failed_openings()
        if not outside:
            self._try_preparing(may_be_down=False)
            self._tried.set()
        threading.Thread(target=self._run, name="schema", daemon=True).start()
        self._tried.wait(FIRST_TRY_SECONDS)
        self.check()

    @property
    def is_starting(self) -> bool:
        """Whether the first attempt to migrate is still under way."""
        return not (self.ready or self._tried.is_set())

    def check(self) -> None:
        """Raise the error that ended the background thread, if there was one."""
        if self._failure is not None:
            raise self._failure

    def stop(self) -> None:
        self._stopping.set()

    def _run(self) -> None:
        try:
            self._prepare_until_ready()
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
                    self._note_schema(is_newer=schema.compare() is schema.Schema.NEWER)
                except Error:
                    connection.close()  # The parts that need the database report the outage.
        except Exception as error:
            self._failure = error
        finally:
            self._tried.set()
            connection.close()

    def _prepare_until_ready(self) -> None:
        if not self._tried.is_set():
            self._try_preparing()
            self._tried.set()
        while not self.ready and not self._stopping.wait(self._retry_after):
            self._try_preparing()
        if self.ready and self._reported:
            logger.info("The database is ready")

    def _try_preparing(self, *, may_be_down: bool = True) -> None:
        try:
            prepare(self._folder, with_admin=self._with_admin)
        except schema.NewerSchema:
            self._note_schema(is_newer=True)
        except (Error, OSError) as error:
            if is_disk_full(error):
                self._report(f"Running without history until there is space. {explain(error)}")
                # A migration may work for minutes before it runs out of space again.
                self._retry_after = min(2 * self._retry_after, LONGEST_RETRY_SECONDS)
            elif isinstance(error, OSError):
                raise
            elif may_be_down:
                self._report(f"Cannot use the database; still trying: {one_line(error)}")
            else:
                raise StartupError(f"Cannot use the database. {explain(error)}") from None
        else:
            self.ready, self.is_newer = True, False

    def _report(self, problem: str) -> None:
        if problem != self._reported:
            self._reported = problem
            logger.warning("%s", problem)

    def _note_schema(self, *, is_newer: bool) -> None:
        if is_newer and not self._beside_manager:
            raise schema.NewerSchema
        if is_newer and not self.is_newer:
            logger.error(
                "%s Until then, only controllers and webhooks go on.", schema.NEEDS_UPGRADE
            )
        self.is_newer = is_newer


def prepare(folder: DataFolder, *, with_admin: bool = True) -> None:
    """Migrate the database, under a lock, and create the admin user."""
    try:
        with _migration_lock():
            schema.refuse_newer()
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
            if with_admin:
                ensure_admin(folder.path)
    finally:
        connection.close()


def _file_identity() -> int | None:
    """Return the inode of SQLite's file. SQLite itself does not notice if it is deleted."""
    with suppress(OSError):
        return sqlite_file().stat().st_ino if connection.vendor == "sqlite" else None
    return None


def _migration_lock() -> AbstractContextManager[None]:
    """Let one process migrate at a time, since replicas may start together."""
    if connection.vendor == "sqlite":
        connection.ensure_connection()  # This reports a missing folder more clearly than the lock.
        return locked(Path(f"{sqlite_file()}.lock"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
    return nullcontext()  # PostgreSQL releases the advisory lock when the connection closes.
