"""Parses the options that say which operators to load, and loads them."""

import argparse
import dataclasses
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from pilothouse import Manager
from pilothouse.ansible import AnsibleOptions
from pilothouse.ansible.options import VERBOSITIES
from pilothouse.cli import arguments
from pilothouse.cli.loader import default_name, load_manager, parse_feature_gates
from pilothouse.inputs.durations import parse_go_duration
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.kubeconfig import NOWHERE
from pilothouse.kopf.script import Script
from pilothouse.kube.config import ClusterConfig

# Operator SDK's option for each field of AnsibleOptions.
ANSIBLE_FLAGS = {
    "reconcile_period": "--reconcile-period",
    "max_concurrent_reconciles": "--max-concurrent-reconciles",
    "roles_path": "--ansible-roles-path",
    "collections_path": "--ansible-collections-path",
    "verbosity": "--ansible-verbosity",
}


class _AddOperators(argparse.Action):
    """Puts OPERATOR and -m into one list. Modules come last, as kopf loads them last."""

    def __call__(self, _: object, options: argparse.Namespace, value: Any, *__: object) -> None:
        earlier = vars(options).get("operators") or []
        if self.option_strings:
            options.operators, options.modules = [*earlier, value], [*options.modules, value]
        else:
            options.operators = [*value, *earlier]


def add_operator_arguments(parser: argparse.ArgumentParser, *, required: bool) -> None:
    parser.set_defaults(needs_operator=required, script_arguments=[], script=None)
    parser.add_argument(
        "operators",
        nargs="*",
        action=_AddOperators,
        metavar="OPERATOR",
        help="a .py file, module[:function] (default function: setup), kopf handlers or "
        "a watches.yaml; several share one manager",
    )
    parser.add_argument(
        "-m",
        "--module",
        dest="modules",
        action=_AddOperators,
        default=[],
        type=arguments.module,
        metavar="MODULE",
        help="a module to load after each OPERATOR, as with `kopf run` (repeatable)",
    )
    parser.add_argument(
        "--as-script",
        action="store_true",
        help="run the file or module as Python would, for an operator that starts kopf itself; "
        "its own arguments go after --",
    )
    parser.add_argument(
        "--name",
        help="the operator's name, which identifies its pauses, history and Lease "
        "(default: from the first OPERATOR)",
    )
    parser.add_argument(
        "--feature-gates", default="", metavar="A=true,B=false", help="turn feature gates on or off"
    )


def add_ansible_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with a watches.yaml").add_argument
    add(
        "--reconcile-period",
        type=_period,
        metavar="DURATION",
        help="how often to reconcile if an entry sets no period; 0s is never (default: 10h)",
    )
    add(
        "--max-concurrent-reconciles",
        type=_positive,
        metavar="N",
        help="how many objects of each kind to reconcile at once (default: one for each CPU)",
    )
    add(
        "--ansible-roles-path",
        metavar="PATH",
        help="where to find roles (default: ANSIBLE_ROLES_PATH)",
    )
    add(
        "--ansible-collections-path",
        metavar="PATH",
        help="where to find collections (default: ANSIBLE_COLLECTIONS_PATH)",
    )
    add(
        "--ansible-verbosity",
        type=int,
        choices=VERBOSITIES,
        metavar="0-7",
        help="how much Ansible logs (default: 2)",
    )


def load_operators(
    options: argparse.Namespace, cluster: Callable[[], ClusterConfig], script: Script | None = None
) -> Manager:
    return load_manager(
        options.operators,
        name=default_name(options.operators) if options.name is None else options.name,
        feature_gates=parse_feature_gates(options.feature_gates),
        ansible=_ansible_options(options),
        cluster=cluster,
        script=script,
        script_arguments=options.script_arguments if options.as_script else None,
    )


def load_offline(options: argparse.Namespace) -> Manager:
    """Load the operators with no cluster. Whatever they print goes to standard error."""
    with redirect_stdout(sys.stderr):
        options.script = Script()
        try:
            return load_operators(options, lambda: NOWHERE, options.script)
        except SystemExit as ending:
            raise StartupError(
                f"The script has exited before it started kopf, with {ending.code or 0!r}."
            ) from None


def ansible_arguments(options: argparse.Namespace) -> list[str]:
    """Return the Ansible options that differ from the defaults, as arguments for `run`."""
    defaults = dataclasses.asdict(AnsibleOptions())
    return [
        f"{ANSIBLE_FLAGS[field]}={value}{'s' if field == 'reconcile_period' else ''}"
        for field, value in dataclasses.asdict(_ansible_options(options)).items()
        if value != defaults[field]
    ]


def _ansible_options(options: argparse.Namespace) -> AnsibleOptions:
    values = {
        field: getattr(options, flag.removeprefix("--").replace("-", "_"))
        for field, flag in ANSIBLE_FLAGS.items()
    }
    return AnsibleOptions(**{field: value for field, value in values.items() if value is not None})


def _period(text: str) -> float:
    try:
        # As in Operator SDK, a negative period means never.
        return max(0.0, parse_go_duration(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not usable: {error}") from None


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
