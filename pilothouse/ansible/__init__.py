"""Operator SDK Ansible operators, run from their watches.yaml.

`watches` and `AnsibleOptions` are public. The submodules are not.
"""

from collections.abc import Callable
from pathlib import Path

from pilothouse.ansible.options import AnsibleOptions
from pilothouse.registry.manager import Manager

__all__ = ["AnsibleOptions", "watches"]


def watches(path: str | Path, options: AnsibleOptions | None = None) -> Callable[[Manager], None]:
    """Read a watches file now, and return the `setup` that registers a controller per entry."""
    # Not at the top: operators written in Python need none of it.
    from pilothouse.ansible.registration import load_setup

    return load_setup(Path(path), options or AnsibleOptions())
