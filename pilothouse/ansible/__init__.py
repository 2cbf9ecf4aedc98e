"""Runs an Ansible operator that was written for the Operator SDK, from its watches.yaml.

`watches` and `AnsibleOptions` are public. The submodules are not.
"""

from collections.abc import Callable
from pathlib import Path

from pilothouse.ansible.options import AnsibleOptions
from pilothouse.registry.manager import Manager

__all__ = ["AnsibleOptions", "watches"]


def watches(path: str | Path, options: AnsibleOptions | None = None) -> Callable[[Manager], None]:
    """Read a watches file, and return a `setup` that registers one controller for each entry."""
    # This import is here because operators written in Python do not need it.
    from pilothouse.ansible.registration import load_setup

    return load_setup(Path(path), options or AnsibleOptions())
