"""A registry and its conflicts, as text for a terminal."""

from collections.abc import Iterable
from pathlib import Path

from pilothouse.reports.snapshot import Conflict, RegistryInfo, SourceLine
from pilothouse.reports.text import counted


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
