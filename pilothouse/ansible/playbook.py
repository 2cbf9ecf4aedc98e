"""Starts the process that runs a playbook, and reads its events."""

import asyncio
import json
import os
import socket
import subprocess
import sysconfig
from collections.abc import AsyncGenerator
from contextlib import suppress

from pilothouse.ansible.events import Event, Job
from pilothouse.ansible.locations import Content, Locations
from pilothouse.local.process import python_module

_LONGEST_LINE = 16 * 1024 * 1024


async def play(job: Job, content: Content, locations: Locations) -> AsyncGenerator[Event, None]:
    """Run a playbook and yield its events.

    Closing the generator kills the playbook, and waits until it is gone.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        reader, writer = await asyncio.open_connection(sock=ours.dup(), limit=_LONGEST_LINE)
        try:
            supervisor = _start(theirs.fileno(), content, locations)
        except OSError:
            writer.close()
            raise
    try:
        writer.write(json.dumps(job).encode() + b"\n")
        async for line in reader:
            if line.startswith(b'{"type"') and line.endswith(b"\n"):
                yield json.loads(line)
            else:  # Python itself wrote this line, as it does for a traceback.
                yield {"type": "error", "text": line.decode(errors="replace").rstrip()}
    finally:
        writer.transport.abort()
        with suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(supervisor.wait, 30)


def _start(channel: int, content: Content, locations: Locations) -> subprocess.Popen[bytes]:
    argv, inherited = python_module("pilothouse.ansible.supervisor")
    # Variables such as K8S_AUTH_HOST would make kubernetes.core bypass the proxy.
    env = {k: v for k, v in inherited.items() if not k.startswith(("PILOTHOUSE_", "K8S_AUTH_"))}
    roles = [content.path.parent] if content.role else []
    no_proxy = ",".join(filter(None, (env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1")))
    env |= {
        # Use the Ansible that is installed with Pilothouse, even if its environment is not active.
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), env.get("PATH", os.defpath)]),
        "ANSIBLE_ROLES_PATH": os.pathsep.join(map(str, (*roles, *locations.roles))),
        "ANSIBLE_COLLECTIONS_PATH": os.pathsep.join(map(str, locations.collections)),
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORCE_COLOR": "0",
        "NO_PROXY": no_proxy,
        "no_proxy": no_proxy,
    }
    # Roles written for the Operator SDK's Ansible often have conditionals that 2.19 refuses.
    env.setdefault("ANSIBLE_ALLOW_BROKEN_CONDITIONALS", "true")
    # The playbook has its own process group, so that Ctrl-C in a terminal lets it finish.
    return subprocess.Popen(
        argv, env=env, stdin=channel, stdout=channel, stderr=channel, process_group=0
    )
