"""The `pilothouse` command. It imports Django only for a command that needs it."""

import argparse
import gc
import logging
import os
import sys
from importlib import import_module
from typing import Any

from pilothouse.cli.arguments import parse, version_line
from pilothouse.cli.process_exit import limit_wait_for_threads
from pilothouse.inputs.errors import StartupError
from pilothouse.local.files import avoid_full_temporary_folder, is_out_of_space

# These commands need no Django, or set it up themselves.
STANDALONE = {
    "init": "Start a new operator in a folder",
    "run": "Run operators, with the dashboard and API",
    "plan": "Show what operators would change in a cluster, and change nothing",
    "demo": "Run the examples on a local cluster, with a little traffic",
    "conflicts": "Check operators for clashing registrations, with no cluster",
    "crds": "Print the CRDs of operators' classes",
    "manifests": "Print the Kubernetes objects that deploy operators",
    "notify": "Send a test notification to each receiver, with --test",
}
_DASHBOARD_MODULES = {"demo": "dashboard.demo.command", "notify": "dashboard.notifications.command"}

API_COMMANDS = {
    "why": "Say why an object is as it is, and why nothing is happening to it",
    "status": "Print the verdict, and each controller's state",
    "findings": "List what is wrong, with the fixes",
    "history": "Search reconciles or admissions, or follow them",
    "pause": "Pause a controller, one namespace of it, or one object",
    "resume": "Lift a pause",
}

DATABASE_COMMANDS = {
    "login-link": "Print a one-time link that signs in to the dashboard",
    "token": "Create an API token",
}

HELP = """\
usage: pilothouse COMMAND [OPTIONS]

Write Kubernetes operators in Python, and see what they are doing.

Operators:
{standalone}

On the data folder (--data-dir, PILOTHOUSE_DATA_DIR, or the one that `run` used last),
or from anywhere with --url and PILOTHOUSE_TOKEN:
{api_commands}

On the data folder only:
{database_commands}

Django's commands, such as migrate, createsuperuser and changepassword, work on it too:
`pilothouse help --commands` lists them all.

New here? Try `pilothouse demo`, or `pilothouse init`.
`pilothouse COMMAND --help` explains a command."""


def main() -> None:
    # The program creates few reference cycles, so collecting garbage at Python's default threshold
    # only costs time.
    gc.set_threshold(20_000)
    status = 1
    try:
        _perform()
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise
    finally:
        if "kopf" in sys.modules:  # An operator that starts kopf itself may have left threads.
            limit_wait_for_threads(status)


def _perform() -> None:
    try:
        _dispatch(sys.argv[1:])
    except StartupError as error:
        sys.exit(f"error: {error}")
    except BrokenPipeError:  # For example, the output was piped to `head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        if not is_out_of_space(error):
            raise
        sys.exit(f"error: The disk is full. Free some space, and try again. ({error})")
    except KeyboardInterrupt:
        sys.exit(130)


def _refuse_settings(words: list[str]) -> None:
    """Refuse Django's --settings option, which this command would otherwise ignore."""
    parser = argparse.ArgumentParser("pilothouse", add_help=False, allow_abbrev=False)
    parser.add_argument("--settings", default="dashboard.settings")
    if parser.parse_known_args(words)[0].settings != "dashboard.settings":
        raise StartupError("--settings is not supported. Use the PILOTHOUSE_* variables instead.")


def _dispatch(words: list[str]) -> None:
    _refuse_settings(words)
    match words:
        case [] | ["help"] | ["--help" | "-h", *_]:
            print(_help())
        case ["--version" | "version"]:
            print(version_line())
        case ["help", name] if not name.startswith("-"):
            _dispatch([name, "--help"])
        case [name, *rest] if name in STANDALONE:
            perform_standalone(name, parse(name, load_standalone(name), rest))
        case [name, *rest]:
            from dashboard.management.data_folder import run_on_data_folder

            needs_database = name.replace("_", "-") in API_COMMANDS | DATABASE_COMMANDS
            run_on_data_folder(name, rest, needs_database=needs_database)


def load_standalone(name: str) -> Any:
    """Import the module that has a command's `HELP` and `add_arguments`."""
    return import_module(_DASHBOARD_MODULES.get(name, f"pilothouse.cli.{name}"))


def perform_standalone(name: str, options: argparse.Namespace) -> None:
    if name != "run":
        load_standalone(name).perform(options)
        return
    avoid_full_temporary_folder()
    import_module("pilothouse.cli.kopf_options").complete(options)
    if options.no_dashboard:
        _warn_of_unsent_notifications(options)
        import_module("pilothouse.cli.no_dashboard").perform(options)
    else:
        import_module("dashboard.hosting.host").perform(options)


def _warn_of_unsent_notifications(options: argparse.Namespace) -> None:
    if os.environ.get("PILOTHOUSE_NOTIFY", "").strip():
        import_module("pilothouse.cli.logs").configure_logging(options.log_format)
        logging.getLogger("pilothouse").warning(
            "PILOTHOUSE_NOTIFY is set, but --no-dashboard sends no notifications."
        )


def _help() -> str:
    def table(commands: dict[str, str]) -> str:
        return "\n".join(f"  {name:12}{summary}" for name, summary in commands.items())

    return HELP.format(
        standalone=table(STANDALONE),
        api_commands=table(API_COMMANDS),
        database_commands=table(DATABASE_COMMANDS),
    )
