"""Refuses to start an operator in a way that would silently ignore its existing pauses."""

import argparse
import logging
import sqlite3
from collections.abc import Iterator

from pilothouse.cli.banner import quote
from pilothouse.cli.startup import Operator, local_folder
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.stored_pauses import PauseRow, StoredPause, in_force, read_copy, read_database
from pilothouse.reports.text import object_key

logger = logging.getLogger(__name__)


def refuse_unread_pauses(
    operator: Operator, options: argparse.Namespace, own: DataFolder | None
) -> None:
    """Raise `StartupError` if a pause is stored where this run would not read it.

    `own` is the data folder whose pauses this run obeys. It is None with --no-dashboard.
    """
    name = operator.manager.name
    controllers = {each["name"] for each in operator.manager.registry.describe()["controllers"]}
    for folder in _folders(operator, options, own):
        is_read = own is not None and folder.path.resolve() == own.path.resolve()
        for whose, pauses, rows in _pauses_by_operator(folder):
            # With no --name, renaming the operator's file renames the operator.
            was_renamed = options.name is None and any(p.controller in controllers for p in pauses)
            if not pauses or (is_read if whose == name else not was_renamed):
                continue
            to_keep = ["without --no-dashboard"] * (own is None)
            to_keep += [f"with --data-dir {quote(folder.path)}"] * (not is_read)
            to_keep += [f"with --name {whose}"] * (whose != name)
            lines = [
                f"The operator {whose} has pauses that would not hold in this run:",
                *(f"  {_describe(pause)}" for pause in pauses),
                f"To keep them, run it {' and '.join(to_keep)}. To lift them:",
                *(f"  {command}" for command in _lift_commands(folder, whose, pauses, rows)),
            ]
            if whose != name:
                lines.append(f"If this is a different operator, say so with --name {name}.")
            raise StartupError("\n".join(lines))


def _folders(
    operator: Operator, options: argparse.Namespace, own: DataFolder | None
) -> list[DataFolder]:
    """Return the data folders in which an earlier run on this cluster may have left pauses."""
    if operator.cluster is None:
        return [local_folder(options)]
    chosen = DataFolder.chosen(options.data_dir)
    if chosen and own:
        return [chosen]
    earlier = DataFolder.used_for(operator.cluster.server, operator.manager.name)
    return [chosen, *earlier] if chosen else earlier


def _pauses_by_operator(
    folder: DataFolder,
) -> Iterator[tuple[str, list[StoredPause], list[PauseRow]]]:
    """Yield each operator's name, its active pauses, and its rows in the folder's database."""
    try:
        rows = read_database(folder.database)
    except (sqlite3.Error, OSError) as error:
        logger.warning("Cannot read the pauses in %s: %s", folder.database, error)
        rows = []
    for whose in sorted({row.operator for row in rows} | folder.operators_with_pause_copy()):
        its_rows = [row for row in rows if row.operator == whose]
        yield whose, in_force(its_rows, read_copy(folder.pause_copy(whose))), its_rows


def _describe(pause: StoredPause) -> str:
    scope = f"namespace {pause.namespace}" if pause.namespace else "every object"
    if pause.name:
        scope = object_key(pause.namespace, pause.name)
    return f"{pause.controller}, for {scope}, by {pause.by}: {pause.reason!r}"


def _lift_commands(
    folder: DataFolder, whose: str, pauses: list[StoredPause], rows: list[PauseRow]
) -> list[str]:
    """Return the commands that lift the pauses.

    `resume` cannot lift a pause that is only in the copy file, so the command deletes that file.
    """
    stored = {row.pause for row in rows}
    where = f"--operator {whose} --data-dir {quote(folder.path)}"
    commands = (
        f"pilothouse resume {pause.controller} --all {where}"
        if pause in stored
        else f"rm {quote(folder.pause_copy(whose))}"
        for pause in pauses
    )
    return list(dict.fromkeys(commands))
