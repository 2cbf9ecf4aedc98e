"""Calls ansible-runner. This runs in a child of the supervisor process, never in the manager."""

import json
import os
import shlex
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import ansible_runner

from pilothouse.ansible.events import Event, Job, summarize
from pilothouse.ansible.extra_vars import extra_vars
from pilothouse.ansible.run_folder import is_top_level, make_run_folder, write_inventory

_TOO_DEEP = (
    "/tmp cannot be written to, so a role that reads its kind from inventory_file will misread it. "
    "Make /tmp writable, or set TMPDIR to a folder one level below the root."
)


def run_job(job: Job, root: Path, scratch: Path) -> None:
    """Run the job. Its folder goes in `root`, and its temporary files go in `scratch`."""

    def handle(raw: dict[str, Any]) -> bool:
        for event in summarize(raw, job["full_output"]):
            _send(event)
        return True  # This tells ansible-runner to keep the event among the artifacts.

    if not is_top_level(root.parent):
        _send({"type": "warning", "text": _TOO_DEEP})
    folder = make_run_folder(root, job["folder_parts"])
    given = os.environ.get("ANSIBLE_INVENTORY", "").split(",")
    inventories = [Path(name).absolute() for name in given if name]
    try:
        write_inventory(folder, inventories[0] if inventories else None, scratch)
    except OSError as error:
        _send({"type": "error", "text": f"The inventory could not be set up: {error}"})
        _send({"type": "exit", "status": 1})
        return
    _write(folder / "env/extravars", extra_vars(job))
    kubeconfig = _write(scratch / "kubeconfig", json.dumps(job["kubeconfig"]))
    runner = ansible_runner.run(
        private_data_dir=str(folder),
        playbook=job["playbook"] or _write(folder / "project/playbook.yaml", _role_playbook(job)),
        cmdline=shlex.join(f"--inventory={inventory}" for inventory in inventories[1:]),
        envvars={
            "KUBECONFIG": kubeconfig,
            "K8S_AUTH_KUBECONFIG": kubeconfig,
            # Clients cache discovery by server address, and each run has a new address. So the
            # caches go in the run's temporary folder.
            "TMPDIR": str(scratch),
            "KUBECACHEDIR": str(scratch),
            "ANSIBLE_LOCAL_TEMP": str(scratch),  # A container may have no writable home folder.
        },
        suppress_env_files=True,
        artifact_dir=job["artifacts"],
        ident=f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}",
        rotate_artifacts=job["max_artifacts"],
        verbosity=job["verbosity"],
        quiet=True,
        event_handler=handle,
    )
    _send({"type": "exit", "status": runner.rc})


def _role_playbook(job: Job) -> str:
    # As in the Operator SDK, only this variable turns off fact gathering for a role. A setting in
    # ansible.cfg does not.
    facts = os.environ.get("ANSIBLE_GATHERING") != "explicit"
    return json.dumps([{"hosts": "localhost", "gather_facts": facts, "roles": [job["role"]]}])


def _write(path: Path, text: str) -> str:
    path.write_text(text, encoding="utf-8")
    return str(path)


def _send(event: Event) -> None:
    print(json.dumps(event), flush=True)
