"""`pilothouse conflicts`: what operators register, and where they clash."""

import argparse
import json
import sys
from contextlib import redirect_stdout

from pilothouse.cli import operators
from pilothouse.cli.conflict_report import describe_conflicts, summarize
from pilothouse.inputs.errors import StartupError

HELP = (
    "Check operators for clashing registrations, with no cluster. "
    "Exits 1 on an error conflict, and 2 if an operator does not load."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operators.add_operator_arguments(parser, required=True)
    parser.add_argument(
        "--json", action="store_true", help="print controllers, webhooks and conflicts as JSON"
    )
    operators.add_ansible_arguments(parser)


def perform(options: argparse.Namespace) -> None:
    try:
        with redirect_stdout(sys.stderr):  # what an operator prints must not spoil the JSON
            manager = operators.load_operators(options)
    except StartupError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    registry = manager.registry.describe()
    conflicts = registry["conflicts"]
    if options.json:
        print(json.dumps(registry, indent=2))
    else:
        if conflicts:
            print(describe_conflicts(conflicts) + "\n")
        print(summarize(registry).capitalize() + ".")
    if any(conflict["severity"] == "error" for conflict in conflicts):
        sys.exit(1)
