"""Checks that the installed version of kopf can be hosted, and whether an operator uses it."""

import importlib
import pkgutil
import re
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pilothouse.inputs.errors import StartupError

OLDEST = 1, 37
_IMPORT = re.compile(rb"^(from|import( [\w.]+,)*) kopf\b", re.MULTILINE)
_INSTALL = "in a checkout of Pilothouse, run pip install '.[kopf]'"


def missing() -> str:
    """Return what has to be installed, or "" if kopf is there and is not too old."""
    needed = "kopf {}.{} or newer".format(*OLDEST)
    try:
        found = version("kopf")
    except PackageNotFoundError:
        return needed
    is_too_old = tuple(map(int, re.findall(r"\d+", found)[:2])) < OLDEST
    return f"{needed} in place of {found}" if is_too_old else ""


def require_kopf(operator: str) -> None:
    if needed := missing():
        raise StartupError(f"{operator} is a kopf operator, which needs {needed}: {_INSTALL}.")
    try:
        package = importlib.import_module("pilothouse.kopf.internals")
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    except (ImportError, AttributeError) as error:
        raise StartupError(
            f"Pilothouse cannot host kopf {version('kopf')}, because a part of kopf that it relies "
            f"on has changed: {error}. Install an older kopf, or a newer Pilothouse."
        ) from None


def count_handlers() -> int:
    """Count the handlers in kopf's default registry, for any version and without importing kopf."""
    if (kopf := sys.modules.get("kopf")) is None or not hasattr(kopf, "get_default_registry"):
        return 0
    parts = vars(kopf.get_default_registry()).values()
    handlers = (each for part in parts for each in getattr(part, "_handlers", ()))
    return sum(not getattr(each, "_fallback", False) for each in handlers)


def is_imported_by(file: Path) -> bool:
    """Return whether the text of a .py file has an import of kopf."""
    with suppress(OSError):
        return file.suffix == ".py" and bool(_IMPORT.search(file.read_bytes()))
    return False
