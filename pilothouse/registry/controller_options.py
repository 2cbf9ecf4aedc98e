"""Checks the options of `Manager.add_controller`, and converts them for its registration."""

import math
import re
from collections.abc import Iterable

from pilothouse.handlers.watch import Owned, watched_scope
from pilothouse.inputs.durations import Duration, seconds
from pilothouse.kube.kind import DNS_LABEL, AnyKind, Kind, group_kind, require_kind
from pilothouse.registry.ready_fields import crd_version
from pilothouse.registry.registrations import Backoff, ControllerRegistration

_FINALIZER_WORD = r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?"
_FINALIZER = re.compile(rf"{DNS_LABEL.pattern}(\.{DNS_LABEL.pattern})*/{_FINALIZER_WORD}", re.ASCII)


def owned(owns: Iterable[AnyKind | Owned]) -> tuple[Owned, ...]:
    by_kind: dict[Kind, Owned] = {}
    for each in owns:
        owned = each if isinstance(each, Owned) else Owned(require_kind(each, "Each of owns"))
        kind, _ = watched_scope(owned)
        if by_kind.setdefault(kind, owned) != owned:
            raise ValueError(f"owns names {kind} twice, with different options")
    return tuple(by_kind.values())


def workers(value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ValueError(f"workers must be a whole number, 1 or more, not {value!r}")
    return value


def switch(value: bool, name: str) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value


def backoff(value: tuple[Duration, Duration]) -> Backoff:
    if not isinstance(value, tuple | list) or len(value) != 2:
        raise TypeError(
            f"backoff is the first and the longest wait, such as backoff=(1, 60), not {value!r}"
        )
    first, longest = (seconds(each, "Each wait of backoff") for each in value)
    if first > longest:
        raise ValueError(f"backoff's first wait, {first:g} s, is above its longest, {longest:g} s")
    return Backoff(first, longest)


def rate(value: float | None) -> float | None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if value is not None and not (is_number and 0 < value < math.inf):
        raise ValueError(f"rate must be a number of runs a second, above 0, not {value!r}")
    return value


def check_ready_condition(new: ControllerRegistration) -> None:
    """Raise if the CRD of the controller's class could not hold the Ready condition."""
    if new.ready_condition and new.kind.model and new.kind.model.has_crd:
        crd_version(new.kind, [new])


def check_finalizer(
    new: ControllerRegistration, operator: str, others: Iterable[ControllerRegistration]
) -> None:
    if not new.on_delete:
        if new.finalizer:
            raise ValueError("finalizer names the finalizer of on_delete, so give on_delete too")
        return
    name = new.finalizer_name(operator)
    if not isinstance(name, str) or not _FINALIZER.fullmatch(name):
        raise ValueError(
            f'{name!r} is not a valid finalizer. Give one such as finalizer="example.com/dns".'
        )
    for other in others:
        is_rival = other.name != new.name and group_kind(other.kind) == group_kind(new.kind)
        if is_rival and other.on_delete and other.finalizer_name(operator) == name:
            raise ValueError(
                f"The controller {other.name} has the finalizer {name} too, so one would remove it "
                "before the other had cleaned up. Give each controller its own."
            )
