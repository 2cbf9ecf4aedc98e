"""Defines the options that apply to every entry of a watches file."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from pilothouse.inputs.durations import seconds

log = logging.getLogger("pilothouse.ansible")

VERBOSITIES = range(8)


@dataclass(frozen=True, kw_only=True)
class AnsibleOptions:
    reconcile_period: float = 10 * 3600  # In seconds. 0 turns periodic runs off.
    # The most runs at once for each kind. None means the number of CPUs.
    max_concurrent_reconciles: int | None = None
    # These colon-separated folders replace ANSIBLE_ROLES_PATH and ANSIBLE_COLLECTIONS_PATH.
    roles_path: str | None = None
    collections_path: str | None = None
    verbosity: int = 2

    def __post_init__(self) -> None:
        seconds(self.reconcile_period, "reconcile_period", allow_zero=True)
        if self.max_concurrent_reconciles is not None and self.max_concurrent_reconciles < 1:
            raise ValueError("max_concurrent_reconciles must be 1 or more")
        if self.verbosity not in VERBOSITIES:
            raise ValueError("verbosity must be from 0 to 7")


def whole_number(name: str, text: str | None, allowed: range) -> int | None:
    """Parse the number in a variable or annotation. If it is invalid, warn and return None."""
    if text is None:
        return None
    with suppress(ValueError):
        if int(text) in allowed:
            return int(text)
    log.warning("%s is ignored: it must be from %d to %d.", name, allowed[0], allowed[-1])
    return None
