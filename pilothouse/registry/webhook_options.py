"""Checks the options of `Manager.add_defaulter` and `add_validator`, and converts them."""

import math
import re
from collections.abc import Iterable

from pilothouse.handlers.admission import OPERATIONS
from pilothouse.inputs.durations import Duration, seconds
from pilothouse.kube.selectors import Labels, Selector
from pilothouse.registry.registrations import Routing

DEFAULT_OPERATIONS = ("CREATE", "UPDATE")
_PATH = re.compile(r"/|(/[\w-]+)+", re.ASCII)
_CONNECTIONS = ("attach", "exec", "portforward", "proxy")


def check_path(path: str | None) -> None:
    if path is not None and (len(path) > 200 or not _PATH.fullmatch(path)):
        raise ValueError(
            f"A webhook's path is up to 200 letters, digits, '-' and '_' between slashes, "
            f"such as /validate-widget, not {path!r}"
        )


def check_subresource(subresource: str | None) -> None:
    if subresource is not None and not re.fullmatch("[a-z]+", str(subresource)):
        raise ValueError(f'subresource is one word, such as "status", not {subresource!r}')


def operations(given: Iterable[str], subresource: str | None) -> tuple[str, ...]:
    """Return the operations in a fixed order. A subresource such as exec defaults to CONNECT."""
    if subresource in _CONNECTIONS and given is DEFAULT_OPERATIONS:
        return ("CONNECT",)
    wanted = {op.upper() for op in ([given] if isinstance(given, str) else given)}
    if not wanted or not wanted <= {*OPERATIONS, "*"}:
        raise ValueError(f"operations must be some of {', '.join(OPERATIONS)}, not {given!r}")
    if subresource and "*" not in wanted and ("CONNECT" in wanted) != (subresource in _CONNECTIONS):
        raise ValueError(
            f"CONNECT is the operation of {', '.join(_CONNECTIONS)}, and of no other subresource"
        )
    return tuple(op for op in OPERATIONS if op in wanted or "*" in wanted)


def routing(
    failure_policy: str, timeout: Duration, namespaces: Labels | None, objects: Labels | None
) -> Routing:
    if failure_policy not in ("Fail", "Ignore"):
        raise ValueError(f"failure_policy must be 'Fail' or 'Ignore', not {failure_policy!r}")
    whole_seconds = math.ceil(seconds(timeout, "timeout"))
    if whole_seconds > 30:
        raise ValueError("timeout must be at most 30 seconds, the longest an API server waits")
    namespace_selector = None if namespaces is None else Selector.parse(namespaces)
    return Routing(failure_policy, whole_seconds, namespace_selector, Selector.parse(objects))
