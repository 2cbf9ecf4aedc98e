"""Runs one of Django's management commands on a data folder."""

import argparse
import difflib
import sys

from django.core import management
from django.db import DatabaseError
from django.db.backends.signals import connection_created

from core_app.outages import explain, sqlite_file
from dashboard.database import schema
from dashboard.hosting.environment import has_outside_database, set_up_django
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder


def run_on_data_folder(name: str, words: list[str], *, needs_database: bool) -> None:
    parser = argparse.ArgumentParser(f"pilothouse {name}", add_help=False, allow_abbrev=False)
    parser.add_argument("--data-dir")
    options, words = parser.parse_known_args(words)
    chosen = DataFolder.chosen(options.data_dir)
    folder = chosen or DataFolder.last_used()
    set_up_django(folder)
    command = _resolve(name)

    only_help = command == "help" or "-h" in words or "--help" in words
    # The --url of `login-link` is only the base of the link that it prints.
    is_remote = command != "login_link" and any(word.partition("=")[0] == "--url" for word in words)
    if is_remote and options.data_dir:
        raise StartupError("--url asks a dashboard, so it has no use for --data-dir.")
    if not only_help and not is_remote and not has_outside_database():
        if needs_database and not sqlite_file().exists():
            raise StartupError(
                f"There is no database in {folder.path}. Start `pilothouse run` first, "
                "or name its data folder with --data-dir."
            )
        folder.create()
        if not chosen and sys.stderr.isatty():
            print(f"Using the data folder {folder.path}", file=sys.stderr)
    if only_help and command != "help":
        print("Besides these options, --data-dir FOLDER names the data folder.\n")
    connection_created.connect(schema.refuse_newer)
    from dashboard.accounts import audit  # This needs Django to be set up.

    try:
        with audit.acting(audit.terminal_user):
            management.execute_from_command_line(["pilothouse", command, *words])
    except DatabaseError as error:
        raise StartupError(f"Cannot use the database. {explain(error)}") from None


def _resolve(name: str) -> str:
    """Return the management command that `name` means. Hyphens and underscores both work."""
    commands = {command.replace("_", "-"): command for command in management.get_commands()}
    commands["help"] = "help"
    if command := commands.get(name.replace("_", "-")):
        return command
    close = difflib.get_close_matches(name, commands, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`pilothouse --help` lists them."
    print(f"error: {name!r} is not a command. {hint}", file=sys.stderr)
    sys.exit(2)
