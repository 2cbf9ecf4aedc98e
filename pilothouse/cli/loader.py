"""Imports the OPERATOR arguments of a command, and registers them with one manager."""

import difflib
import hashlib
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from pilothouse.ansible import AnsibleOptions, watches
from pilothouse.handlers.signatures import is_async
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed, self_start
from pilothouse.kopf.kubeconfig import NOWHERE, point_clients_at
from pilothouse.kube.config import ClusterConfig
from pilothouse.registry.manager import Manager

# An operator in a file with one of these names is named after its folder.
_GENERIC_NAMES = ("main", "operator", "app", "setup", "watches", "__init__", "__main__")
_BOOLEANS = {"true": True, "false": False}
_FORMS = "OPERATOR is a .py file, module[:function] or a watches.yaml."


def is_watches_file(operator: str) -> bool:
    return operator.lower().endswith((".yaml", ".yml"))


def default_name(operators: Sequence[str]) -> str:
    if not operators:
        return "pilothouse"
    location, _ = _split(operators[0])
    if _is_file(location):
        parts = Path(location).resolve().with_suffix("").parts[-2:]
    else:
        parts = tuple(location.split("."))
    word = parts[-2] if parts[-1].lower() in _GENERIC_NAMES and len(parts) > 1 else parts[-1]
    return re.sub(r"[^a-z0-9]+", "-", word.lower())[:50].strip("-") or "operator"


def parse_feature_gates(text: str) -> dict[str, bool]:
    gates = {}
    for term in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in term.partition("="))
        if not name or value.lower() not in _BOOLEANS:
            raise StartupError(
                f"--feature-gates takes NAME=true or NAME=false, not {term.strip()!r}."
            )
        gates[name] = _BOOLEANS[value.lower()]
    return gates


def load_manager(
    operators: Sequence[str],
    *,
    name: str,
    feature_gates: Mapping[str, bool] | None = None,
    ansible: AnsibleOptions | None = None,
    cluster: Callable[[], ClusterConfig] = lambda: NOWHERE,
) -> Manager:
    """Load the operators into a new manager.

    `cluster` is called only for a kopf operator, which may create a client as it is imported.
    """
    try:
        manager = Manager(name, feature_gates=feature_gates)
    except ValueError as error:
        raise StartupError(f"{error}.") from None
    with self_start.refusing() as guard:
        for operator in operators:
            _load(operator, manager, ansible, cluster)
        if kopf := manager.registry.kopf:
            manager.registry.kopf, guard.stays = kopf._replace(self_started=guard.refusal), True
    for gate in feature_gates or ():
        if gate not in manager.registry.gates:
            known = ", ".join(manager.registry.gates) or "none"
            raise StartupError(f"The operator has no feature gate {gate}. It declares: {known}.")
    return manager


def _load(
    operator: str,
    manager: Manager,
    ansible: AnsibleOptions | None,
    cluster: Callable[[], ClusterConfig],
) -> None:
    if installed.is_imported_by(Path(_split(operator)[0])):
        point_clients_at(cluster())  # It may create a client before it imports kopf.
    setup: Callable[[Manager], object]
    with installed.before_import(lambda: point_clients_at(cluster())):
        if is_watches_file(operator):
            setup = watches(operator, ansible)
        else:
            setup = _find_setup(operator, has_kopf=bool(manager.registry.kopf))
    try:
        setup(manager)
    except (Exception, SystemExit) as error:
        raise _failed(f"The setup of {operator} failed", error) from None


def _failed(what: str, error: BaseException) -> StartupError:
    return StartupError(f"{what}:\n{user_traceback(error).rstrip()}")


def _split(operator: str) -> tuple[str, str]:
    location, colon, function = operator.rpartition(":")
    return (location, function) if colon and function.isidentifier() else (operator, "setup")


def _is_file(location: str) -> bool:
    if location.endswith(".py") or is_watches_file(location):
        return True
    return not all(part.isidentifier() for part in location.split("."))


def _find_setup(operator: str, has_kopf: bool) -> Callable[[Manager], object]:
    location, function = _split(operator)
    handlers_before = installed.count_handlers()
    try:
        module = _import_file(Path(location)) if _is_file(location) else _import_module(location)
    except StartupError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "kopf":
            installed.require_kopf(location)
        raise _failed(f"Cannot import {location}", error) from None

    if installed.count_handlers() == handlers_before:
        # An earlier file of the same kopf operator may have imported this one already.
        if has_kopf and operator == location and not _is_a_setup(getattr(module, function, None)):
            return lambda manager: None
        return _setup_in(module, location, function)
    installed.require_kopf(location)
    from pilothouse.kopf.registration import register

    has_own = operator != location or _is_a_setup(getattr(module, function, None))
    own = _setup_in(module, location, function) if has_own else lambda manager: None

    def setup(manager: Manager) -> None:
        own(manager)
        register(manager)

    return setup


def _is_a_setup(function: object) -> bool:
    """Tell a real `setup(manager)` from a kopf handler or helper that has the same name."""
    if not inspect.isfunction(function):
        return False
    parameters = list(inspect.signature(function).parameters.values())
    return len(parameters) == 1 and "manager" in str(parameters[0]).lower()


def _setup_in(module: ModuleType, location: str, function: str) -> Callable[[Manager], object]:
    setup: Callable[[Manager], object] | None = getattr(module, function, None)
    if not callable(setup):
        functions = [name for name, value in vars(module).items() if callable(value)]
        near = difflib.get_close_matches(function, functions, n=1)
        raise StartupError(
            f"{location} has no function `{function}`. Define `def {function}(manager):` and "
            f"register the operator's controllers and webhooks there"
            + (f", or name another function, as in {location}:{near[0]}." if near else ".")
        )
    if is_async(setup):
        raise StartupError(f"`{function}` in {location} only registers, so make it a plain `def`.")
    return setup


def _import_module(name: str) -> ModuleType:
    _append_to_import_path(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The missing module is one that the operator imports.
        raise StartupError(f"There is no module {name}. {_FORMS}") from None


def _import_file(given: Path) -> ModuleType:
    if not given.exists():
        raise StartupError(f"{given} does not exist.")
    if given.is_dir() or given.suffix != ".py":
        raise StartupError(f"{given} is not a .py file. {_FORMS}")
    path = given.resolve()
    top = path
    while (top.parent / "__init__.py").exists():
        top = top.parent
    # Let the file import its neighbours, as a script can.
    _append_to_import_path(top.parent)
    inner = path.with_suffix("").relative_to(top).parts if top.is_dir() else ()
    package = _import_top(top)
    return importlib.import_module(".".join([package, *(p for p in inner if p != "__init__")]))


def _import_top(top: Path) -> str:
    """Return the module name for a file or package.

    If its own name is taken, load it under another.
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
    except ValueError:  # __main__
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _append_to_import_path(folder: Path) -> None:
    """Append a folder to the import path, where a user's queue.py cannot hide a real module."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
