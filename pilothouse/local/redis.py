"""A private Redis on a Unix socket."""

import shutil
import socket
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from pilothouse.local.files import make_private_folder
from pilothouse.local.process import Service, Supervised
from pilothouse.local.programs import program

LONGEST_SOCKET_PATH = 100  # In bytes. Linux allows 107, and macOS 103.


class RedisServer(Service):
    """A Redis that saves nothing to disk.

    That loses no history, because a manager keeps each batch until the database has stored it.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder = folder.absolute()
        self._launched = False
        make_private_folder(folder)
        self.socket = folder / "redis.sock"
        if len(bytes(self.socket)) > LONGEST_SOCKET_PATH:
            # TMPDIR is not used, because its path may be just as long.
            self.socket = Path(tempfile.mkdtemp(prefix="pilothouse-", dir="/tmp"), "redis.sock")
        self.url = f"redis+socket://{quote(str(self.socket))}"

    @cached_property
    def process(self) -> Supervised:
        """The server's process. It is created lazily, so that reading `url` downloads nothing."""
        options = {
            "port": "0",
            "unixsocket": str(self.socket),
            "unixsocketperm": "600",
            "save": "",
            "appendonly": "no",
            "maxmemory": "256mb",
            "loglevel": "warning",
        }
        arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
        argv = [str(program("redis-server")), *arguments]
        return Supervised("redis-server", argv, log=self._folder / "redis.log", cwd=self._folder)

    def launch(self) -> None:
        make_private_folder(self.socket.parent)
        self.process.start()
        self._launched = True

    def wait_ready(self) -> None:
        self.process.wait_until(self._answers)

    def stop(self) -> None:
        if self._launched:
            self.process.stop()
        if self.socket.parent != self._folder:
            shutil.rmtree(self.socket.parent, ignore_errors=True)

    def _answers(self) -> bool:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(2)
            connection.connect(str(self.socket))
            connection.sendall(b"PING\r\n")
            return connection.recv(16).startswith(b"+PONG")
        return False
