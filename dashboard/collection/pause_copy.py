"""Keeps a copy of the pauses in the data folder, so that they survive the loss of the database."""

import logging
import sqlite3

import msgspec
from django.db import Error, connection
from django.db.models import Q

from controllers_app import actions
from controllers_app.fleet.clusters import operator_as_reported
from controllers_app.models import Controller, Operator, Pause
from core_app.outages import sqlite_file
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import write_private
from pilothouse.local.stored_pauses import (
    QUERY,
    PauseRow,
    StoredPause,
    in_force,
    pause_row,
    read_copy,
    read_database,
)
from pilothouse.reports.clusters import ClusterIdentity

logger = logging.getLogger(__name__)


class PauseCopy:
    """Reads one manager's pauses from the database, and keeps its copy of them up to date."""

    def __init__(self, folder: DataFolder, operator: str) -> None:
        self._operator = operator
        self._file = folder.pause_copy(operator)
        self._copies = read_copy(self._file)
        self._is_saved = True
        if connection.vendor != "sqlite":
            self._add_pauses_left_in_sqlite(folder, operator)

    def _add_pauses_left_in_sqlite(self, folder: DataFolder, operator: str) -> None:
        """After a move to PostgreSQL, add the pauses that were set while no manager ran."""
        try:
            rows = [row for row in read_database(folder.database) if row.operator == operator]
        except (sqlite3.Error, OSError) as error:
            logger.warning("Cannot read the pauses in %s: %s", folder.database, error)
            return
        copied = {each.identity for each in self._copies}
        uncopied = [row for row in rows if row.has_ended or row.pause.identity not in copied]
        self._copies = in_force(uncopied, self._copies)

    def pauses(self, operator: Operator) -> list[Pause]:
        """Restore any pauses that the database lost, and return those that cover the operator."""
        active = Pause.objects.active().of_operator(operator.name)
        rows = list(active.all())
        missing = set(self._copies) - {_copy_of(row, operator) for row in rows}
        if restored := [each for each in missing if self._restore(each, operator)]:
            logger.error(
                "The database has been emptied or replaced, and had lost the pauses of %s. "
                "They are restored, and still hold.",
                ", ".join(sorted({each.controller for each in restored})),
            )
            rows = list(active.all())
        rows = [row for row in rows if row.reaches(operator)]
        self._keep([_copy_of(row, operator) for row in rows])
        return rows

    def pauses_without_writing(self, reported: ClusterIdentity) -> list[StoredPause]:
        """Return the pauses in force, without writing to the database.

        Use this when the database is full or has another release's schema. Another release may
        store pauses elsewhere, so a pause that is in the copy but has no row stays in force.
        """
        try:
            rows = self._read_rows(reported)
        except Error:
            rows = [row for row in _read_without_models() if row.operator == self._operator]
        self._keep(in_force(rows, self._copies))
        return self._copies

    def retry_saving(self) -> None:
        if not self._is_saved:
            self._write()

    def _read_rows(self, reported: ClusterIdentity) -> list[PauseRow]:
        here = operator_as_reported(self._operator, reported)
        is_copied = Q(created_at__in=[copy.created_at for copy in self._copies])
        return [
            PauseRow(here.name, _copy_of(row, here), row.ended_at is not None)
            for row in Pause.objects.of_operator(here.name).filter(Q(ended_at=None) | is_copied)
            if row.ended_at or row.reaches(here)
        ]

    def _restore(self, copy: StoredPause, operator: Operator) -> bool:
        if copy.for_manager().has_expired():
            return False
        fields = msgspec.structs.asdict(copy)
        fields["controller"], _ = Controller.objects.get_or_create(
            {"name": copy.controller},
            operator=operator,
            key=copy.controller,
        )
        # If the cluster's uid is not known yet, the manager may still move to another cluster. The
        # pause must then apply there too.
        fields["all_clusters"] = copy.all_clusters or not operator.reported_uid
        return actions.restore(Pause(**fields))

    def _keep(self, copies: list[StoredPause]) -> None:
        if copies != self._copies:
            self._copies = copies
            self._write()

    def _write(self) -> None:
        try:
            write_private(self._file, msgspec.json.encode(self._copies).decode())
        except OSError as error:
            if self._is_saved:
                logger.warning("Cannot keep a copy of the pauses in %s: %s", self._file, error)
            self._is_saved = False
        else:
            self._is_saved = True


def _read_without_models() -> list[PauseRow]:
    """Read every pause with raw SQL, from the few columns that every release has had."""
    if connection.vendor == "sqlite":
        connection.close()  # On a full disk, reading needs an exclusive lock.
        return read_database(sqlite_file())
    with connection.cursor() as cursor:
        cursor.execute(QUERY)
        names = [column[0] for column in cursor.description]
        return [pause_row(dict(zip(names, row, strict=True))) for row in cursor.fetchall()]


def _copy_of(pause: Pause, operator: Operator) -> StoredPause:
    """Return the form of a pause that the copy holds.

    A pause that was set on another cluster is copied as a pause for all clusters. Otherwise,
    restoring the pause would move it from that cluster to this one.
    """
    own = {name: getattr(pause, name) for name in StoredPause.__struct_fields__[1:]}
    own["all_clusters"] |= pause.controller.operator_id != operator.pk
    return StoredPause(pause.controller.name, **own)
