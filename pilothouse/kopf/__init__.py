"""Runs kopf operators with the real kopf, inside a manager.

`handlers` is public. The submodules are not.
"""

from collections.abc import Callable
from pathlib import Path

from pilothouse.registry.manager import Manager

__all__ = ["handlers"]


def handlers(path: str | Path) -> Callable[[Manager], None]:
    """Return the `setup` that runs a file of kopf handlers, and registers them."""
    # These imports are here so that operators which do not use kopf need not install it.
    from pilothouse.kopf.installed import require_kopf

    require_kopf(str(path))
    from pilothouse.kopf.registration import register_file

    return lambda manager: register_file(manager, Path(path))
