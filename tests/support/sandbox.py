"""The part of a container runtime: `python sandbox.py PLAN`, run in namespaces of its own.

It builds a root folder from bind mounts, and runs the plan's command there as process 1. Its
standard input is a Unix socket. Over that it sends a listener on each of the plan's ports, and then
a new socket of its private network for each byte it reads. At the end of input, it kills all that
it started.
"""

import fcntl
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def mount(*arguments):
    subprocess.run(["mount", "--no-mtab", *arguments], check=True)


def build_root(root, mounts, read_only):
    """The folders above each mount are new, so it does not matter who may enter the real ones."""
    os.umask(0o022)
    mount("-t", "tmpfs", "-o", "mode=755", "root", root)
    (root / "proc").mkdir()
    for target, (source, writable) in sorted(mounts.items()):
        place = root / target.lstrip("/")
        place.mkdir(parents=True, exist_ok=True)
        mount("--rbind", source, place)
        if not writable:
            mount("-o", "remount,bind,ro", place)
    if read_only:
        mount("-o", "remount,bind,ro", root)


def hand_over(channel, fresh):
    with fresh:
        socket.send_fds(channel, [b"."], [fresh.fileno()])


def hand_out_sockets(channel):
    try:
        while channel.recv(1):
            hand_over(channel, socket.socket())
    finally:
        os.killpg(0, signal.SIGKILL)


def main(plan):
    root, user = Path(plan["root"]), plan["user"]
    build_root(root, plan["mounts"], plan["read_only"])
    socket.sethostname(plan["hostname"])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    channel = socket.socket(fileno=0)
    for port in plan["ports"]:
        hand_over(channel, socket.create_server(("127.0.0.1", port)))
    threading.Thread(target=hand_out_sockets, args=[channel], daemon=True).start()

    enter = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={root}", f"--wd={plan['cwd']}"]
    drop = ["setpriv", "--no-new-privs"]
    if plan["as_root"]:
        groups = ",".join(map(str, plan["groups"]))
        drop += [f"--reuid={user}", f"--regid={user}", f"--groups={groups}", "--bounding-set=-all"]
    else:
        enter += [f"--map-user={user}", f"--map-group={user}"]
    command = [*enter, *drop, *plan["command"]]
    return subprocess.call(command, env=plan["env"], stdin=subprocess.DEVNULL)


if __name__ == "__main__":
    sys.exit(main(json.loads(Path(sys.argv[1]).read_text())))
