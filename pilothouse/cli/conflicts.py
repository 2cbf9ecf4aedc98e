"""`pilothouse conflicts` checks operators' registrations for conflicts."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from pilothouse.cli import operators
from pilothouse.inputs.errors import StartupError
from pilothouse.reports.snapshot import Conflict, RegistryInfo, SourceLine
from pilothouse.reports.text import counted

HELP = (
    "Check operators for conflicting registrations. It needs no cluster. "
    "It exits with 1 if a conflict is an error, and with 2 if an operator does not load."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operators.add_operator_arguments(parser, required=True)
    parser.add_argument(
        "--json", action="store_true", help="print controllers, webhooks and conflicts as JSON"
    )
    operators.add_ansible_arguments(parser)


def perform(options: argparse.Namespace) -> None:
    try:
        manager = operators.load_offline(options)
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


def describe_conflicts(conflicts: Iterable[Conflict]) -> str:
    return "\n\n".join(_describe(conflict) for conflict in conflicts)


def summarize(registry: RegistryInfo) -> str:
    sizes = {
        "controller": len(registry["controllers"]),
        "webhook": len(registry["webhooks"]),
        "conflict": len(registry["conflicts"]),
    }
    return ", ".join(counted(size, noun) if size else f"no {noun}s" for noun, size in sizes.items())


def _describe(conflict: Conflict) -> str:
    lines = [
        f"{conflict['severity']}: {conflict['code']}: {conflict['subject']}",
        f"  {conflict['message']}",
    ]
    for claimant in conflict["claimants"]:
        state = "serving" if claimant["serving"] else "not serving"
        lines.append(f"  {_place(claimant)}: {claimant['name']} ({state})")
        if caller := claimant["called_from"]:
            lines.append(f"    called from {_place(caller)}")
    lines.append(f"  Fix: {conflict['fix']}")
    return "\n".join(lines)


def _place(source: SourceLine) -> str:
    file = Path(source["file"])
    if file.is_relative_to(Path.cwd()):
        file = file.relative_to(Path.cwd())
    return f"{file}:{source['line']}"
