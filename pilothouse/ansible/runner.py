"""Calling ansible-runner. This runs in the guard's child, never in the manager."""

import json
import os
import shlex
import sys
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import ansible_runner
import yaml

from pilothouse.ansible.events import Event, Job, summarize


def run_job(job: Job, folder: Path) -> None:
    """`folder` is for this run alone, and is removed after it."""

    def handle(raw: dict[str, Any]) -> bool:
        for event in summarize(raw, job["full_output"]):
            _send(event)
        return True  # keep it among the artifacts

    def write(name: str, content: object, tag: str = "") -> str:
        text = yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True)
        (folder / name).write_text(f"--- {tag}\n{text}", encoding="utf-8")
        return str(folder / name)

    # On the whole document, the tag covers keys too, which Ansible would otherwise template.
    from_object = write(
        "object.yml", job["object_variables"], "!unsafe" if job["mark_unsafe"] else ""
    )
    from_entry = write("vars.yml", job["own_variables"])
    localhost = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "ansible_remote_tmp": str(folder),
    }
    inventories = [write("inventory.yml", {"all": {"hosts": {"localhost": localhost}}})]
    inventories += filter(None, os.environ.get("ANSIBLE_INVENTORY", "").split(","))
    kubeconfig = write("kubeconfig", job["kubeconfig"])
    play = [{"hosts": "localhost", "roles": [job["role"]]}]
    runner = ansible_runner.run(
        private_data_dir=str(folder),
        playbook=job["playbook"] or write("playbook.yml", play),
        cmdline=shlex.join(
            [f"--extra-vars=@{from_object}", f"--extra-vars=@{from_entry}"]
            + [f"--inventory={inventory}" for inventory in inventories]
        ),
        envvars={
            "KUBECONFIG": kubeconfig,
            "K8S_AUTH_KUBECONFIG": kubeconfig,
            # Clients cache discovery by server address, and each run has its own.
            "TMPDIR": str(folder),
            "KUBECACHEDIR": str(folder),
            "ANSIBLE_LOCAL_TEMP": str(folder),  # a container may have no home to write to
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


def _send(event: Event) -> None:
    print(json.dumps(event), flush=True)
