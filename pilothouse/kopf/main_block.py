"""Finds calls such as `kopf.run()` that an import skips, as it does those under `__main__`."""

import ast
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pilothouse.inputs.errors import StartupError

log = logging.getLogger("pilothouse.kopf")

_STARTERS = ("run", "operator", "spawn_tasks")
_NAMESPACES = {"namespace", "namespaces"}


def check_skipped_calls(files: Iterable[Path], *, has_namespaces: bool) -> None:
    """Check the skipped calls that start kopf, since their arguments are lost.

    Losing the namespaces would make kopf watch more than intended, so that raises `StartupError`.
    Any other argument only logs a warning.
    """
    for file in sorted(each for each in files if each.suffix == ".py"):
        for call in _calls_in(file):
            place = f"{file}:{call.lineno}"
            given = [each.arg or f"**{ast.unparse(each.value)}" for each in call.keywords]
            is_unknown = "clusterwide" not in given and any(each[0] == "*" for each in given)
            if (is_unknown or _NAMESPACES.intersection(given)) and not has_namespaces:
                verb = "may give" if is_unknown else "gives"
                raise StartupError(
                    f"{place} {verb} kopf its namespaces, but importing the operator does not "
                    "run that call. Add --as-script to run it. Or give --namespace for each of "
                    "them, or --all-namespaces."
                )
            if lost := [each for each in given if each not in (*_NAMESPACES, "clusterwide")]:
                log.warning(
                    "%s gives kopf %s, but importing the operator does not run that call. "
                    "Add --as-script to run it.",
                    place,
                    ", ".join(lost),
                )


def _calls_in(file: Path) -> Iterator[ast.Call]:
    nodes: list[ast.AST] = []
    with suppress(OSError, SyntaxError, ValueError):
        if b"kopf" in (source := file.read_bytes()):
            nodes = list(ast.walk(ast.parse(source)))
    names = {name for node in nodes for name in _names_of_starters(node)}
    names |= {f"kopf.{each}" for each in _STARTERS}
    return (n for n in nodes if isinstance(n, ast.Call) and ast.unparse(n.func) in names)


def _names_of_starters(node: ast.AST) -> Iterator[str]:
    """Yield the names that an import gives to the functions that start kopf."""
    if isinstance(node, ast.Import):
        aliases = (each.asname for each in node.names if each.name == "kopf" and each.asname)
        yield from (f"{alias}.{starter}" for alias in aliases for starter in _STARTERS)
    elif isinstance(node, ast.ImportFrom) and node.module == "kopf":
        yield from (each.asname or each.name for each in node.names if each.name in _STARTERS)
