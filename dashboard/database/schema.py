"""Compares the database's applied migrations with those of this release."""

from enum import Enum, auto
from functools import cache

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from core_app.outages import WrongSchema
from pilothouse.inputs.errors import StartupError

_OUR_APPS = ("dashboard", "webhooks_app", "controllers_app")

NEEDS_UPGRADE = (
    "A newer release of Pilothouse has migrated this database, so this one cannot use it. "
    "Upgrade it, or restore a backup from before the upgrade."
)


class Schema(Enum):
    BEHIND = auto()
    CURRENT = auto()
    NEWER = auto()


class NewerSchema(StartupError):
    def __init__(self) -> None:
        super().__init__(NEEDS_UPGRADE)


def compare() -> Schema:
    recorder = MigrationRecorder(connection)
    ours = recorder.migration_qs.filter(app__in=_OUR_APPS).values_list("app", "name")
    applied = set(ours) if recorder.has_table() else set()
    if applied - _known():
        return Schema.NEWER
    return Schema.CURRENT if applied == _known() else Schema.BEHIND


def require_current() -> None:
    """Raise `WrongSchema` unless the schema is current.

    A manager calls this before it writes, and treats the error as a database outage.
    """
    schema = compare()
    if schema is Schema.NEWER:
        raise WrongSchema(NEEDS_UPGRADE)
    if schema is Schema.BEHIND:
        raise WrongSchema("The database has yet to be migrated.")


def refuse_newer(**_signal: object) -> None:
    """Raise `NewerSchema` if a newer release has migrated the database.

    This function can also be connected to a signal.
    """
    if compare() is Schema.NEWER:
        raise NewerSchema


@cache
def _known() -> set[tuple[str, str]]:
    return {key for key in MigrationLoader(None).disk_migrations if key[0] in _OUR_APPS}
