"""The program that runs one playbook, and then kills every process that the playbook started.

A process group cannot do that: ansible-runner starts Ansible in a session of its own, and Ansible
does the same for each task. So this process forks the runner, and adopts its orphans. It kills
every descendant once the runner ends or standard input closes. Standard input closes if the manager
is killed.
"""

import ctypes
import json
import os
import select
import signal
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from pilothouse.ansible.events import Job
from pilothouse.ansible.run_folder import private_root
from pilothouse.ansible.runner import run_job

_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        return  # The run has already been cancelled.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with (
        tempfile.TemporaryDirectory(
            prefix="pilothouse-run-", ignore_cleanup_errors=True
        ) as scratch,
        private_root() as root,
    ):
        ended, alive = os.pipe()
        if os.fork() == 0:
            _run(json.loads(line), Path(root), Path(scratch))
        os.close(alive)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        try:
            select.select([sys.stdin, ended], [], [])
        finally:
            _kill_descendants()


def _run(job: Job, root: Path, scratch: Path) -> NoReturn:
    try:
        run_job(job, root, scratch)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # Skip the clean-up, since the parent process removes the folders.


def _kill_descendants() -> None:
    # Repeat, since a process may have forked after the list was made.
    while descendants := psutil.Process().children(recursive=True):
        killed = False
        for process in descendants:
            with suppress(psutil.Error):  # It has ended, or `become` gave it to another user.
                process.kill()
                killed = True
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        if not killed:
            return
        time.sleep(0.005)


if __name__ == "__main__":
    main()
