"""Accepts the options of `kopf run`, and the KOPF_RUN_* variables that stand for them."""

import argparse
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pilothouse.cli import arguments, logs
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError

T = TypeVar("T")

_PREFIX = "KOPF_RUN_"
_DEV_PRIORITY = 666  # This is what kopf's --dev stands for.
# The --log-level that each flag stands for. If several flags are given, the first one here wins, as
# in kopf.
_LEVELS = {
    "debug": "debug,kopf=debug",
    "verbose": "debug,kopf=debug,asyncio=info",
    "quiet": "warning",
}
# What to use in place of each option that is refused.
_EQUIVALENTS = {
    "--log-prefix": "--log-format text, whose lines name the object",
    "--no-log-prefix": "--log-format json, whose messages have no prefix",
    "--log-refkey": "--log-format json, whose lines have the object's namespace and name",
}
# The option for each argument of `kopf.operator` that turns peering on.
_PEERING = {"peering_name": "--peering", "priority": "--priority"}


class _Refused(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        (option,) = self.option_strings
        parser.error(f"{option} is not supported. Use {_EQUIVALENTS[option]}.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with a kopf operator").add_argument
    add(
        "-L",
        "--liveness",
        type=liveness_url,
        metavar="URL",
        help="serve the results of the probe handlers here, such as http://0.0.0.0:8080/healthz",
    )
    add("--standalone", action="store_true", help="ignore kopf's peering objects")
    add("-P", "--peering", metavar="NAME", help="the peering object to use, which must exist")
    add(
        "-p", "--priority", type=_integer, metavar="N", help="the priority among peers (default: 0)"
    )
    add("--dev", action="store_true", help=f"the same as --priority {_DEV_PRIORITY}")
    for name, level in _LEVELS.items():
        add(f"-{name[0]}", f"--{name}", action="store_true", help=f"as --log-level {level}")
    for option in _EQUIVALENTS:
        add(option, action=_Refused, nargs="?", help=argparse.SUPPRESS)


def complete(options: argparse.Namespace) -> None:
    """Apply the variables and flags that matter before the operator loads: modules and logging."""
    if not (options.modules or options.as_script):
        options.modules = _each("MODULES", arguments.module)
        options.operators = [*options.operators, *options.modules]
    options.log_format = options.log_format or _one("LOG_FORMAT", logs.log_format) or "text"
    wanted = (level for name, level in _LEVELS.items() if vars(options)[name] or _is_on(name))
    if level := next(wanted, None):
        options.log_level = [*logs.levels(level), *options.log_level]


def namespaces(options: argparse.Namespace, own: Mapping[str, Any]) -> list[str] | None:
    """Return the namespaces to watch, by the rules of `kopf run`.

    The result is [] for all namespaces, and None if no option, argument or variable chooses. `own`
    holds the arguments of the operator's own call of kopf. Options override those arguments, and
    those arguments override the variables.
    """
    if not (options.namespace or options.all_namespaces):
        if named := namespaces_of_call(own):
            return named
        if own.get("clusterwide"):
            return []
    named = [
        *(options.namespace or _each("NAMESPACES", arguments.namespace_pattern)),
        *filter(None, [_one("NAMESPACE", arguments.namespace_pattern)]),
    ]
    if not (options.all_namespaces or _is_on("CLUSTERWIDE")):
        return named or None
    if named:
        asker = "--all-namespaces" if options.all_namespaces else f"{_PREFIX}CLUSTERWIDE"
        raise StartupError(
            f"{asker} asks for all namespaces, but {', '.join(named)} is named too. "
            "Keep one of the two."
        )
    return []


def operator_arguments(options: argparse.Namespace, own: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments of `kopf.operator` that the options and variables ask for.

    `own` holds the arguments of the operator's own call of kopf. Options override those arguments,
    and those arguments override the variables.
    """
    _refuse_variables()
    from_variables = {
        "liveness_endpoint": _one("LIVENESS_ENDPOINT", liveness_url),
        "standalone": _is_on("STANDALONE") or None,
        "peering_name": _one("PEERING", str) or _one("PEERING_NAME", str),
        "priority": _DEV_PRIORITY if _is_on("DEV") else _one("PRIORITY", _integer),
    }
    from_call = _without_none({name: own.get(name) or None for name in from_variables})
    found = _without_none(from_variables) | from_call | _from_options(options)
    if url := found.get("liveness_endpoint"):
        _parsed("The operator's liveness_endpoint", url, liveness_url)
    asked = [option for name, option in _PEERING.items() if name in found]
    if options.leader_elect and asked and not found.get("standalone"):
        raise StartupError(
            f"--leader-elect cannot be combined with kopf's peering ({' and '.join(asked)}), "
            "because a standby could pause the leader. Drop one of the two, or add --standalone."
        )
    return found


def refuse_for_other_operators(options: argparse.Namespace) -> None:
    if options.liveness:
        raise StartupError(
            "--liveness needs a kopf operator. Use --metrics-listen, which serves /healthz."
        )
    if _from_options(options).keys() & _PEERING:
        raise StartupError("Peering needs a kopf operator. For replicas, use --leader-elect.")


def namespaces_of_call(own: Mapping[str, Any]) -> list[str]:
    named = [*own.get("namespaces", ()), *filter(None, [own.get("namespace")])]
    if named and own.get("clusterwide"):
        raise StartupError("The operator gives kopf both namespaces and clusterwide=True.")
    if not all(isinstance(each, str) for each in named):
        raise StartupError(
            "The operator gives kopf a regular expression as a namespace, which is not supported. "
            "Override it with --namespace and a pattern such as 'shop-*'."
        )
    return [_parsed("The operator's namespaces", n, arguments.namespace_pattern) for n in named]


def _from_options(options: argparse.Namespace) -> dict[str, Any]:
    return _without_none(
        {
            "liveness_endpoint": options.liveness,
            "standalone": options.standalone or None,
            "peering_name": options.peering,
            "priority": _DEV_PRIORITY if options.dev else options.priority,
        }
    )


def _without_none(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _refuse_variables() -> None:
    prefix = "--log-prefix" if _is_on("LOG_PREFIX") else "--no-log-prefix"
    for name, option in (("LOG_PREFIX", prefix), ("LOG_REFKEY", "--log-refkey")):
        if _value(name):
            raise StartupError(
                f"{_PREFIX}{name} is not supported. Unset it, and use {_EQUIVALENTS[option]}."
            )


def liveness_url(text: str) -> str:
    try:
        Address.from_url(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number") from None


def _boolean(text: str) -> bool:
    if text.lower() in ("1", "true", "t", "yes", "y", "on"):
        return True
    if text.lower() in ("0", "false", "f", "no", "n", "off"):
        return False
    raise argparse.ArgumentTypeError(f"{text!r} is neither true nor false")


def _value(name: str) -> str:
    return os.environ.get(_PREFIX + name, "").strip()


def _is_on(name: str) -> bool:
    return bool(_one(name.upper(), _boolean))


def _one(name: str, parse: Callable[[str], T]) -> T | None:
    return _parsed(_PREFIX + name, _value(name), parse) if _value(name) else None


def _each(name: str, parse: Callable[[str], T]) -> list[T]:
    return [_parsed(_PREFIX + name, word, parse) for word in _value(name).split()]


def _parsed(source: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except argparse.ArgumentTypeError as error:
        raise StartupError(f"{source}: {error}.") from None
