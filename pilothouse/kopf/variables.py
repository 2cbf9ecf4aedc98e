"""Reads the KOPF_RUN_* environment variables, which stand for the options of `kopf run`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.self_start import refuse_namespaced_call
from pilothouse.kube.kind import DNS_LABEL

_PREFIX = "KOPF_RUN_"
_PEERING = "--leader-elect, in place of peering"
# What to use in place of each variable that is refused.
_FLAGS = {
    "VERBOSE": "--log-level debug",
    "DEBUG": "--log-level debug,kopf=debug",
    "QUIET": "--log-level warning",
    "LOG_PREFIX": "--log-format text, whose lines name the object",
    "DEV": _PEERING,
}
_VALUES = {
    "LOG_FORMAT": "--log-format text or --log-format json",
    "LOG_REFKEY": "--log-format json, whose lines have the object's namespace and name",
    "LIVENESS_ENDPOINT": "--metrics-listen HOST:PORT, which serves /healthz",
    "MODULES": "each module's name as an OPERATOR argument",
    "PEERING": _PEERING,
    "PEERING_NAME": _PEERING,
    "PRIORITY": _PEERING,
}
# KOPF_RUN_STANDALONE needs nothing, as kopf always runs standalone here.


def namespaces_to_watch(given: Sequence[str], sources: Iterable[Path]) -> list[str]:
    """Combine --namespace with the variables as `kopf run` does. An empty list means all.

    Raises `StartupError` if a variable is set that cannot be honoured.
    """
    refused = {name: use for name, use in _FLAGS.items() if _is_on(name)}
    refused |= {name: use for name, use in _VALUES.items() if _value(name)}
    if refused:
        raise StartupError(
            "\n".join(
                f"{_PREFIX}{name} is not supported. Unset it, and use {use}."
                for name, use in refused.items()
            )
        )
    several = given or [_exact("NAMESPACES", each) for each in _value("NAMESPACES").split()]
    single = [_exact("NAMESPACE", _value("NAMESPACE"))] if _value("NAMESPACE") else []
    if _is_on("CLUSTERWIDE") and (several or single):
        raise StartupError(
            f"{_PREFIX}CLUSTERWIDE asks for all namespaces, but "
            f"{', '.join([*several, *single])} is named too. Keep one of the two."
        )
    if not (several or single or _is_on("CLUSTERWIDE")):
        refuse_namespaced_call(sources)
    return [*several, *single]


def _value(name: str) -> str:
    return os.environ.get(_PREFIX + name, "")


def _is_on(name: str) -> bool:
    return _value(name).strip().lower() not in ("", "0", "false", "f", "no", "n", "off")


def _exact(variable: str, namespace: str) -> str:
    if not DNS_LABEL.fullmatch(namespace):
        raise StartupError(
            f"{_PREFIX}{variable}: {namespace!r} is not the name of a namespace, and patterns are "
            "not supported. Unset it, and give --namespace once for each namespace."
        )
    return namespace
