"""Reads the pauses in a data folder, without Django and without needing free disk space.

Pauses are stored in the SQLite database, and in a JSON copy that each manager keeps beside it.
"""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from pilothouse.reports.pauses import PauseScope

logger = logging.getLogger(__name__)

# Every release has had these columns, so the database need not be migrated first. The query
# ignores clusters, so a pause that was set for one cluster is read as a pause for all.
QUERY = """
    SELECT o.name AS operator, c.name AS controller, p.namespace, p.name, p.reason, p.by,
        p.created_at, p.expires_at, p.ended_at
    FROM controllers_app_pause p
    JOIN controllers_app_controller c ON c.id = p.controller_id
    JOIN controllers_app_operator o ON o.id = c.operator_id
    ORDER BY p.id
"""


class StoredPause(msgspec.Struct, frozen=True):
    controller: str
    namespace: str
    name: str
    reason: str
    by: str
    created_at: datetime
    expires_at: datetime | None
    all_clusters: bool = True

    @property
    def identity(self) -> tuple[datetime, str]:
        """A key for the pause that is the same in every database, unlike its row id."""
        return self.created_at, self.by

    def for_manager(self, pause_id: int = 0) -> PauseScope:
        expires_at = self.expires_at.timestamp() if self.expires_at else None
        scope = self.controller, self.namespace, self.name
        return PauseScope(pause_id, *scope, expires_at, self.created_at.timestamp())


class PauseRow(NamedTuple):
    operator: str
    pause: StoredPause
    has_ended: bool


def in_force(rows: Sequence[PauseRow], copies: Iterable[StoredPause]) -> list[StoredPause]:
    """Return the pauses that are in force.

    A pause from a copy stays in force until it expires, unless a row shows that it has ended.
    """
    known = {row.pause.identity for row in rows}
    pauses = [copy for copy in copies if copy.identity not in known]
    pauses += [row.pause for row in rows if not row.has_ended]
    return [pause for pause in pauses if not pause.for_manager().has_expired()]


def read_copy(file: Path) -> list[StoredPause]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=list[StoredPause])
    except FileNotFoundError:
        pass
    except (OSError, ValueError) as error:
        logger.warning("Cannot read the copy of the pauses in %s: %s", file, error)
    return []


def read_database(file: Path) -> list[PauseRow]:
    """Return every pause of every operator. Raise `sqlite3.Error` if they cannot be read."""
    if not file.exists():
        return []
    try:
        return _select(file, locking="NORMAL")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_IOERR:
            raise
        # On a full disk SQLite cannot make its -shm file. With an exclusive lock it needs none.
        return _select(file, locking="EXCLUSIVE")


def _select(file: Path, *, locking: str) -> list[PauseRow]:
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True)) as database:
        database.execute(f"PRAGMA locking_mode={locking}")
        if database.execute("SELECT count(*) FROM sqlite_master").fetchall() == [(0,)]:
            return []
        database.row_factory = sqlite3.Row
        return [pause_row(dict(row)) for row in database.execute(QUERY)]


def pause_row(columns: dict[str, object]) -> PauseRow:
    """Convert one row of `QUERY`."""
    for name in ("created_at", "expires_at"):
        if isinstance(time := columns[name], str):
            columns[name] = f"{time}Z"  # In SQLite, Django stores UTC without a zone.
    pause = msgspec.convert(columns, StoredPause)
    return PauseRow(str(columns["operator"]), pause, columns["ended_at"] is not None)
