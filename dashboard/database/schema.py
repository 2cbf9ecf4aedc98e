"""Whether the database's tables are those that this code was written for."""

from enum import Enum, auto
from functools import cache

from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from pilothouse.inputs.errors import StartupError

_OUR_APPS = ("dashboard", "webhooks_app", "controllers_app")


class Schema(Enum):
    BEHIND = auto()
    CURRENT = auto()
    NEWER = auto()


class NewerSchema(StartupError):
    def __init__(self) -> None:
        super().__init__(
            "A newer release of Pilothouse has migrated this database, so this one stops. "
            "Upgrade it, or restore a backup from before the upgrade."
        )


def compare() -> Schema:
    applied = {key for key in MigrationRecorder(connection).applied_migrations() if _is_ours(key)}
    if applied - _known():
        return Schema.NEWER
    return Schema.CURRENT if applied == _known() else Schema.BEHIND


def refuse_newer(**_signal: object) -> None:
    if compare() is Schema.NEWER:
        raise NewerSchema


@cache
def _known() -> set[tuple[str, str]]:
    return set(filter(_is_ours, MigrationLoader(None).disk_migrations))


def _is_ours(migration: tuple[str, str]) -> bool:
    return migration[0] in _OUR_APPS
