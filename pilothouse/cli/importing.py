"""Imports an operator's file or module, or runs it as Python's main program."""

import hashlib
import importlib
import importlib.util
import re
import runpy
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from pilothouse.cli import neighbours
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed

_FORMS = "OPERATOR is a .py file, module[:function] or a watches.yaml."


def run_file(location: str, arguments: Sequence[str]) -> None:
    """Do what `python FILE` does."""
    path, sys.argv = Path(location).absolute(), [location, *arguments]
    neighbours.search_first(path.resolve().parent)
    sys.modules["__main__"] = module = ModuleType("__main__")
    module.__file__, module.__loader__ = str(path), SourceFileLoader("__main__", str(path))
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))


def run_module(name: str, arguments: Sequence[str]) -> None:
    """Do what `python -m MODULE` does."""
    sys.argv = [name, *arguments]
    neighbours.search_first(Path.cwd())
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def import_module(name: str) -> ModuleType:
    neighbours.search_last(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The missing module is one that the operator imports.
        raise StartupError(f"There is no module {name}. {_FORMS}") from None


def import_file(location: str) -> ModuleType:
    given = Path(location)
    if not given.exists():
        raise StartupError(f"{given} does not exist.")
    if given.is_dir() or given.suffix != ".py":
        raise StartupError(f"{given} is not a .py file. {_FORMS}")
    path = given.resolve()
    top = path
    while (top.parent / "__init__.py").exists():
        top = top.parent
    # Let the file import its neighbours, as a script can.
    neighbours.search_last(top.parent)
    if not installed.is_imported_by(path):
        return _import_under(top, path)
    # kopf searches the file's own folder, even inside a package.
    (neighbours.search_first if top == path else neighbours.search_last)(path.parent)
    return _import_kopf_file(top, path)


def _import_kopf_file(top: Path, path: Path) -> ModuleType:
    """Import a file of kopf handlers only once, under whichever name the other files use."""
    name = path.stem
    is_importable = name.isidentifier() and _origin(name) == path
    if is_importable and name in sys.modules:
        return sys.modules[name]
    try:
        module = _import_under(top, path)
    except (ImportError, AttributeError) as error:
        frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
        chain = [each.f_globals["__name__"] for each in frames if each.f_code.co_name == "<module>"]
        if _module_that_lacks_a_name(error) != name or len(chain) < 2:
            raise
        # The import is circular: the file imports a neighbour, which needs a name from the file.
        # That works under `kopf run`, which runs the file under another name. Get the same result
        # by importing the neighbour first, so that the neighbour imports the whole file.
        importlib.import_module(chain[1])
        module = _import_under(top, path)
    if is_importable:
        sys.modules.setdefault(name, module)
    return module


def _module_that_lacks_a_name(error: ImportError | AttributeError) -> str | None:
    return error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)


def _import_under(top: Path, path: Path) -> ModuleType:
    """Import a file. `top` is its outermost package, or the file itself if it has none."""
    inner = path.with_suffix("").relative_to(top).parts if top.is_dir() else ()
    package = _import_top(top)
    return importlib.import_module(".".join([package, *(p for p in inner if p != "__init__")]))


def _import_top(top: Path) -> str:
    """Return the name under which a top-level file or package can be imported.

    If its own name is taken or is not an identifier, load it under a unique name.
    """
    name = top.stem
    file = top / "__init__.py" if top.is_dir() else top
    if name.isidentifier() and _origin(name) == file:
        return name
    # For example, operator.py clashes with the standard library's module.
    name = re.sub(r"\W", "_", name) + "_" + hashlib.sha256(bytes(top)).hexdigest()[:8]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return name


def _origin(name: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # `__main__` may have no spec.
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
