"""Where ansible-runner's artifacts are kept: for each object, until it or this process goes."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

from pilothouse.handlers.reconcile import Request


@cache
def _root() -> Path:
    # Not at a fixed path, since artifacts hold objects whole and the folder above is shared.
    root = Path(tempfile.mkdtemp(prefix="pilothouse-ansible-"))
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return root


def artifacts_folder(field_manager: str, request: Request) -> Path:
    _root().mkdir(mode=0o700, exist_ok=True)  # a cleaner of old temporary files may have been by
    return _root() / field_manager / (request.namespace or "") / request.name
