"""Creates the folder that a playbook runs in, with the same layout as the Operator SDK's.

The Operator SDK uses /tmp/ansible-operator/runner/GROUP/VERSION/KIND/NAMESPACE/NAME, and roles find
their kind by counting the parts of that path. Our path has the same number of parts. Its second
part has a random suffix, so that no other user of the machine can create the folder first, or read
it.
"""

import json
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

_SHARED_TEMP = "/tmp"
_LONGEST_FILE_NAME = 255


def private_root() -> tempfile.TemporaryDirectory[str]:
    """Create the private folder that takes the place of /tmp/ansible-operator."""
    new = partial(
        tempfile.TemporaryDirectory, prefix="ansible-operator-", ignore_cleanup_errors=True
    )
    if not is_top_level(Path(tempfile.gettempdir())):
        with suppress(OSError):
            return new(dir=_SHARED_TEMP)
    return new()


def is_top_level(folder: Path) -> bool:
    """Whether the folder is one level below the root, as /tmp is."""
    return len(folder.parts) == 2


def make_run_folder(root: Path, parts: Sequence[str]) -> Path:
    """Create the run's folder. An empty part, such as the core group, adds no level."""
    # A ClusterRole's name may hold braces, and Ansible would evaluate them in `playbook_dir`.
    names = (quote(part, safe=":@")[:_LONGEST_FILE_NAME] for part in parts)
    folder = root.joinpath("runner", *names)
    for name in ("env", "project", "inventory"):
        (folder / name).mkdir(parents=True)
    return folder


def write_inventory(folder: Path, given: Path | None, scratch: Path) -> None:
    """Copy the operator's inventory file or folder. If there is none, list only localhost."""
    inventory = folder / "inventory"
    if given is None:
        python = shlex.quote(sys.executable)
        line = f"localhost ansible_connection=local ansible_python_interpreter={python}\n"
        (inventory / "hosts").write_text(line, encoding="utf-8")
    elif given.is_dir():
        shutil.copytree(given, inventory, dirs_exist_ok=True)
    else:
        shutil.copy(given, inventory / "hosts")

    # Modules unpack in the home folder unless told otherwise, and a container may have none.
    host_vars = inventory / "host_vars"
    if not any(host_vars.glob("localhost*")):
        with suppress(PermissionError):  # The copy of a read-only folder is read-only.
            host_vars.mkdir(exist_ok=True)
            (host_vars / "localhost.json").write_text(
                json.dumps({"ansible_remote_tmp": str(scratch)})
            )
