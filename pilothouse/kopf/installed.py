"""Checks that the installed version of kopf can be hosted, and hooks its import."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from types import ModuleType
from typing import Any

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


@contextmanager
def before_import(act: Callable[[], None]) -> Iterator[None]:
    """Call `act` just before the block imports kopf, if it does."""

    class Finder:
        def find_spec(self, name: str, *rest: object) -> None:
            if name == "kopf":
                act()

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


@contextmanager
def after_import(act: Callable[[ModuleType], None]) -> Iterator[None]:
    """Call `act` with the kopf module, at once or as soon as the block has imported it."""

    class Finder:
        def find_spec(self, name: str, *rest: Any) -> ModuleSpec | None:
            later = sys.meta_path[sys.meta_path.index(self) + 1 :] if name == "kopf" else []
            spec = next(filter(None, (each.find_spec(name, *rest) for each in later)), None)
            if spec and spec.loader:
                execute = spec.loader.exec_module

                def exec_module(module: ModuleType) -> None:
                    execute(module)
                    act(module)

                vars(spec.loader)["exec_module"] = exec_module
            return spec

    if kopf := sys.modules.get("kopf"):
        act(kopf)
    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
