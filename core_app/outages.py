"""Recognizes the errors of a database outage, and explains them to users."""

import shutil
import sqlite3
from pathlib import Path

from django.db import DatabaseError, InterfaceError, InternalError, OperationalError, connection

from pilothouse.handlers.tracebacks import previous_error
from pilothouse.local.files import is_out_of_space

_DISK_FULL = "53100"  # PostgreSQL's SQLSTATE


class WrongSchema(OperationalError):
    """The database has the schema of another release. The message says what to do."""


def is_outage(error: BaseException | None) -> bool:
    """Return whether the error means that the database cannot be used.

    SQLite reports a damaged file as a plain DatabaseError. PostgreSQL reports a transaction that
    it timed out, or a read-only standby, as an InternalError.
    """
    kinds = OperationalError | InterfaceError | InternalError
    return isinstance(error, kinds) or type(error) is DatabaseError


def is_disk_full(error: BaseException | None) -> bool:
    """Return whether a full disk may be the cause. SQLite often reports that as an I/O error."""
    while error is not None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or is_out_of_space(error):
            return True
        if getattr(error, "sqlstate", "") == _DISK_FULL:
            return True
        error = previous_error(error)
    return False


def advice(error: BaseException) -> str:
    """Return an outage's cause and remedy. It names no path or host, so anyone may see it."""
    cause = error.__cause__
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    if connection.vendor == "sqlite" and not sqlite_file().exists():
        return (
            "The database file is missing. Pauses in force still hold. Put a backup in its place, "
            "or go without its history and users, and restart."
        )
    if code == sqlite3.SQLITE_IOERR:
        return "The database's disk is full or failing. Free some space, or check the disk."
    if is_disk_full(error) or _has_no_free_space():
        return "The database's disk is full. Free some space, and it carries on by itself."
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return (
            "The database file is damaged. Stop Pilothouse, and put a backup in its place, or move "
            "it away to start with no history and users."
        )
    if code == sqlite3.SQLITE_READONLY:
        return "The database file cannot be written. Check its owner and its permissions."
    return "The database is not answering. Try again shortly."


def _has_no_free_space() -> bool:
    """Check the disk itself, because SQLite's errors on a full disk do not always say so."""
    return connection.vendor == "sqlite" and not shutil.disk_usage(sqlite_file().parent).free


def explain(error: BaseException) -> str:
    """Return the advice with the file's path and the driver's message, for a log or a terminal."""
    if isinstance(error, WrongSchema):
        return str(error)
    where = f"{sqlite_file()}: " if connection.vendor == "sqlite" else ""
    return f"{advice(error)} ({where}{one_line(error)})"


def one_line(error: BaseException) -> str:
    return " ".join(str(error).split())


def sqlite_file() -> Path:
    return Path(connection.settings_dict["NAME"])
