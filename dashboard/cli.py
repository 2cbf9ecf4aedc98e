"""The `pilothouse` command: Django's management commands, pointed at a data folder."""

import argparse
import difflib
import sys
from importlib.metadata import version

from django.core import management
from django.db import DatabaseError

from dashboard import garbage
from dashboard.hosting.database import one_line, sqlite_file
from dashboard.hosting.environment import has_outside_database, set_up_django
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder

# These choose their own settings, or need none, so they are loaded before Django is set up.
STANDALONE = {
    "run": "Run operators, with the dashboard and API",
    "demo": "Run the examples on a local cluster, with a little traffic",
    "conflicts": "Check operators for clashing registrations, with no cluster",
    "manifests": "Print the Kubernetes objects that deploy operators",
}
BESIDE_THE_DATABASE = {
    "pause": "Pause a controller, one namespace of it, or one object",
    "resume": "Lift a pause",
    "login-link": "Print a one-time link that signs in to the dashboard",
    "token": "Create an API token",
}

HELP = """\
usage: pilothouse COMMAND [OPTIONS]

Write Kubernetes operators in Python, and see what they are doing.

Operators:
{standalone}

On the data folder (--data-dir, PILOTHOUSE_DATA_DIR, or the one that `run` used last):
{beside_the_database}

Django's commands, such as migrate, createsuperuser and changepassword, work on it too:
`pilothouse help --commands` lists them all.

New here? Try `pilothouse demo`. `pilothouse COMMAND --help` explains a command."""


def main() -> None:
    garbage.collect_less_often()
    try:
        _dispatch(sys.argv[1:])
    except StartupError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(words: list[str]) -> None:
    match words:
        case [] | ["help"] | ["--help" | "-h", *_]:
            print(_help())
        case ["--version" | "version"]:
            print(f"pilothouse {version('pilothouse')}")
        case ["help", name] if not name.startswith("-"):
            _dispatch([name, "--help"])
        case [name, *_] if name in STANDALONE:
            management.load_command_class("dashboard", name).run_from_argv(["pilothouse", *words])
        case [name, *rest]:
            _run_on_data_folder(name, rest)


def _help() -> str:
    def table(commands: dict[str, str]) -> str:
        return "\n".join(f"  {name:12}{summary}" for name, summary in commands.items())

    return HELP.format(standalone=table(STANDALONE), beside_the_database=table(BESIDE_THE_DATABASE))


def _run_on_data_folder(name: str, words: list[str]) -> None:
    parser = argparse.ArgumentParser(f"pilothouse {name}", add_help=False, allow_abbrev=False)
    parser.add_argument("--data-dir")
    options, words = parser.parse_known_args(words)
    chosen = DataFolder.chosen(options.data_dir)
    folder = chosen or DataFolder.last_used()
    set_up_django(folder)
    command = _resolve(name)

    only_help = command == "help" or "-h" in words or "--help" in words
    if not only_help and not has_outside_database():
        if command.replace("_", "-") in BESIDE_THE_DATABASE and not sqlite_file().exists():
            raise StartupError(
                f"There is no database in {folder.path}. Start `pilothouse run` first, "
                "or name its data folder with --data-dir."
            )
        folder.create()
        if not chosen and sys.stderr.isatty():
            print(f"Using the data folder {folder.path}", file=sys.stderr)
    if only_help and command != "help":
        print("Besides these options, --data-dir FOLDER names the data folder.\n")
    try:
        management.execute_from_command_line(["pilothouse", command, *words])
    except DatabaseError as error:
        raise StartupError(f"Cannot use the database: {one_line(error)}") from None


def _resolve(name: str) -> str:
    """The management command that `name` means, with hyphens and underscores alike."""
    commands = {command.replace("_", "-"): command for command in management.get_commands()}
    commands["help"] = "help"
    if command := commands.get(name.replace("_", "-")):
        return command
    close = difflib.get_close_matches(name, commands, n=1)
    hint = f"Did you mean {close[0]}?" if close else "`pilothouse --help` lists them."
    print(f"error: {name!r} is not a command. {hint}", file=sys.stderr)
    sys.exit(2)
