"""Prints the messages that `run` shows when it has started and when it stops."""

import logging
import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from pilothouse.local.files import skipped_if_full

logger = logging.getLogger("pilothouse")

PROGRAM = Path(sys.argv[0]).absolute()  # Read at import, because a script replaces sys.argv.

Row: TypeAlias = tuple[str, str]  # A label and its text.


def show(rows: list[Row], log_format: str) -> None:
    if log_format == "json":
        logger.info("Pilothouse is running. %s", "; ".join(f"{k}: {v}" for k, v in rows))
        return
    styled = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    bold, plain = ("\033[1m", "\033[0m") if styled else ("", "")
    lines = [f"  {label:11}{text}" for label, text in rows]
    title = f"{bold}Pilothouse is running.{plain} Ctrl-C stops it."
    # Use a single write. Otherwise, under PYTHONUNBUFFERED, a log line could split the banner.
    with skipped_if_full():
        sys.stdout.write("\n".join(["", title, "", *lines, "", ""]))
        sys.stdout.flush()


def say_stopping() -> None:
    if sys.stderr.isatty():
        with suppress(OSError):
            print(file=sys.stderr)  # Start a new line after the terminal's ^C.
    logger.info("Stopping once the reconciles under way have finished; Ctrl-C again ends them")


def quote(path: Path) -> str:
    return shlex.quote(str(path))
