"""Imports the OPERATOR arguments of a command, and registers them with one manager."""

import difflib
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType

from pilothouse.ansible import AnsibleOptions, watches
from pilothouse.cli import importing, neighbours
from pilothouse.handlers.signatures import is_async
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import import_hooks, installed
from pilothouse.kopf.kubeconfig import NOWHERE, point_clients_at
from pilothouse.kopf.script import Script
from pilothouse.kube.config import ClusterConfig
from pilothouse.registry.manager import Manager

# An operator in a file with one of these names is named after its folder.
_GENERIC_NAMES = ("main", "operator", "app", "setup", "watches", "__init__", "__main__")
_BOOLEANS = {"true": True, "false": False}
_Modules = list[tuple[str, ModuleType]]  # Each module is paired with its OPERATOR argument.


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
    script: Script | None = None,
    script_arguments: Sequence[str] | None = None,
) -> Manager:
    """Load the operators into a new manager.

    `cluster` is called only for a kopf operator, which may create a client as it is imported.
    `script` decides what happens if the operator starts kopf itself. With `script_arguments`, the
    operator is run as Python's main program and is not imported.
    """
    try:
        manager = Manager(name, feature_gates=feature_gates)
    except ValueError as error:
        raise StartupError(f"{error}.") from None

    unused: _Modules = []

    def import_all() -> None:
        for operator in operators:
            _load(operator, manager, ansible, cluster, unused)

    script = script or Script()
    if not script.call:
        if script_arguments is None:
            script.run(import_all)
        else:
            _run_as_script(script, operators, script_arguments, cluster)
    if script.call:
        _register_script(manager, operators, script.call.arguments.get("registry"))
    if not manager.registry.kopf:
        for location, module in unused:
            _setup_in(module, location, "setup")  # This raises an error that says what is missing.
    for gate in feature_gates or ():
        if gate not in manager.registry.gates:
            known = ", ".join(manager.registry.gates) or "none"
            raise StartupError(f"The operator has no feature gate {gate}. It declares: {known}.")
    return manager


def _run_as_script(
    script: Script,
    operators: Sequence[str],
    arguments: Sequence[str],
    cluster: Callable[[], ClusterConfig],
) -> None:
    if (
        len(operators) != 1
        or is_watches_file(operators[0])
        or _split(operators[0])[0] != operators[0]
    ):
        raise StartupError(
            "--as-script takes one Python file, or one module with -m. "
            "The script's own arguments go after --."
        )
    (location,) = operators
    if _is_file(location) and not Path(location).is_file():
        raise StartupError(f"{location} is not a file.")
    if installed.missing():
        installed.require_kopf(location)
    point_clients_at(cluster())
    script.run(lambda: _run_main(location, arguments), is_main=True)
    if not script.call:
        raise StartupError(
            f"{location} has ended without starting kopf. If `kopf run` starts it, "
            "drop --as-script."
        )


def _run_main(location: str, arguments: Sequence[str]) -> None:
    is_file = _is_file(location)
    try:
        (importing.run_file if is_file else importing.run_module)(location, arguments)
    except Exception as error:
        folder = Path(location).resolve().parent if is_file else Path.cwd()
        raise _failed(f"{location} has failed", error, folder) from None


def _register_script(manager: Manager, operators: Sequence[str], registry: object) -> None:
    if len(operators) > 1 or manager.registry.controllers or manager.registry.serves_webhooks:
        raise StartupError(
            "An operator that starts kopf itself cannot share a manager with another OPERATOR or "
            "a `setup`. Name only the file that starts kopf, and let it import the other handlers."
        )
    installed.require_kopf(operators[0])
    from pilothouse.kopf.registration import register

    register(manager, registry)


def _load(
    operator: str,
    manager: Manager,
    ansible: AnsibleOptions | None,
    cluster: Callable[[], ClusterConfig],
    unused: _Modules,
) -> None:
    if installed.is_imported_by(Path(_split(operator)[0])):
        point_clients_at(cluster())  # The operator may create a client before it imports kopf.
    setup: Callable[[Manager], object]
    with import_hooks.before_import(lambda: point_clients_at(cluster())):
        if is_watches_file(operator):
            setup = watches(operator, ansible)
        else:
            setup = _find_setup(operator, unused)
    try:
        setup(manager)
    except (Exception, SystemExit) as error:
        raise _failed(f"The setup of {operator} failed", error) from None


def _failed(what: str, error: BaseException, folder: Path | None = None) -> StartupError:
    """Return a `StartupError` with the traceback of an error in the operator's code.

    If the error names a module in `folder` that one of Pilothouse's modules shadows, say so.
    """
    text = user_traceback(error).rstrip()
    if folder and isinstance(error, ImportError | AttributeError):
        for name in neighbours.hidden_in(folder):
            if re.search(rf"'{name}[.']", str(error)):
                text += f"\nPilothouse needs its own module {name}, so rename the one in {folder}."
    return StartupError(f"{what}:\n{text}")


def _split(operator: str) -> tuple[str, str]:
    location, colon, function = operator.rpartition(":")
    return (location, function) if colon and function.isidentifier() else (operator, "setup")


def _is_file(location: str) -> bool:
    if location.endswith(".py") or is_watches_file(location):
        return True
    return not all(part.isidentifier() for part in location.split("."))


def _find_setup(operator: str, unused: _Modules) -> Callable[[Manager], object]:
    """Import the operator, and return the function that registers it with a manager.

    A module that has no `setup` and adds no kopf handler is appended to `unused`.
    """
    location, function = _split(operator)
    handlers_before = installed.count_handlers()
    try:
        module = (importing.import_file if _is_file(location) else importing.import_module)(
            location
        )
    except StartupError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ImportError) and (error.name or "").partition(".")[0] == "kopf":
            installed.require_kopf(location)
        folder = Path(location).resolve().parent if _is_file(location) else None
        raise _failed(f"Cannot import {location}", error, folder) from None

    if installed.count_handlers() == handlers_before:
        if operator == location and _may_be_part_of_kopf_operator(module):
            unused.append((location, module))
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


def _may_be_part_of_kopf_operator(module: ModuleType) -> bool:
    """Return whether a module that added no kopf handler may still belong to a kopf operator.

    kopf accepts such a module. For example, an earlier file may already have imported it.
    """
    if any(map(_is_a_setup, list(vars(module).values()))):
        return False
    has_kopf = installed.count_handlers() and installed.is_imported_by(Path(module.__file__ or ""))
    return bool(has_kopf) or not callable(getattr(module, "setup", None))


def _is_a_setup(function: object) -> bool:
    """Return whether this is a `setup(manager)`, and not a handler or helper named `setup`."""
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
            + " If it starts kopf itself, add --as-script." * ("kopf" in vars(module))
        )
    if is_async(setup):
        raise StartupError(f"`{function}` in {location} only registers, so make it a plain `def`.")
    return setup
