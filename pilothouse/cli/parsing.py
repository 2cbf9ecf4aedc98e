"""Parsing a command's arguments, with no Django."""

import argparse
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Protocol


class CommandModule(Protocol):
    HELP: str

    def add_arguments(self, parser: argparse.ArgumentParser) -> None: ...


def make_parser(name: str, command: CommandModule) -> argparse.ArgumentParser:
    # An abbreviation that works today could be ambiguous once another option is added.
    parser = argparse.ArgumentParser(f"pilothouse {name}", allow_abbrev=False)
    parser.description = command.HELP
    command.add_arguments(parser)

    # Every management command takes these, so scripts may pass them.
    add, hidden = parser.add_argument, argparse.SUPPRESS
    add("--version", action="version", version=version_line(), help=hidden)
    add("-v", "--verbosity", type=int, choices=range(4), help=hidden)
    for flag in ("--settings", "--pythonpath"):
        add(flag, help=hidden)
    for flag in ("--traceback", "--no-color", "--force-color"):
        add(flag, action="store_true", help=hidden)
    return parser


def parse(name: str, command: CommandModule, words: Sequence[str]) -> argparse.Namespace:
    options = make_parser(name, command).parse_args(words)
    if options.pythonpath:
        sys.path.insert(0, options.pythonpath)
    return options


def version_line() -> str:
    return f"pilothouse {version('pilothouse')}"
