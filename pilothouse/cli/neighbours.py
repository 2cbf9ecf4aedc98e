"""Lets an operator import the modules beside it, without shadowing those that Pilothouse needs."""

import importlib
import pkgutil
import re
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path


def search_last(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()


def search_first(folder: Path) -> None:
    """Search the folder first, as Python and kopf do, except for modules that Pilothouse needs."""
    if sys.path[:1] != [str(folder)]:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    _shadow_guard.folders.add(str(folder))
    _shadow_guard.names.update(_modules_in(folder))
    if _shadow_guard not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _shadow_guard)


def hidden_in(folder: Path) -> list[str]:
    """Return the names of the folder's modules that an imported module from elsewhere shadows."""
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in _modules_in(folder)}
    return [
        name
        for name, file in files.items()
        if file and name != "__main__" and not Path(file).resolve().is_relative_to(folder / name)
        if Path(file).resolve().parent != folder
    ]


class _ShadowGuard:
    """An import finder that skips the operators' folders for the modules that Pilothouse needs."""

    def __init__(self) -> None:
        self.folders: set[str] = set()
        self.names: set[str] = set()

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.names:
            return None
        spec = PathFinder.find_spec(name, [each for each in sys.path if each not in self.folders])
        return spec if spec and (name in sys.stdlib_module_names or name in _needed()) else None


_shadow_guard = _ShadowGuard()


def _modules_in(folder: Path) -> list[str]:
    return [each.name for each in pkgutil.iter_modules([str(folder)])]


@cache
def _needed() -> set[str]:
    """Return the top-level modules of the installed packages that Pilothouse may import."""
    found, unread = set(), ["pilothouse"]
    while unread:
        if (name := _normalized(unread.pop())) not in found:
            found.add(name)
            with suppress(metadata.PackageNotFoundError):
                unread += (re.split(r"[^\w.-]", each)[0] for each in metadata.requires(name) or ())
    return {
        module
        for module, packages in metadata.packages_distributions().items()
        if found.intersection(map(_normalized, packages))
    }


def _normalized(package: str) -> str:
    return re.sub(r"[-_.]+", "-", package).lower()
