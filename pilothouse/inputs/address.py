"""`HOST:PORT` addresses to listen on."""

import os
import socket
from typing import NamedTuple, Self

from pilothouse.inputs.errors import StartupError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `HOST:PORT`, `[IPV6]:PORT`, or `:PORT` for every interface."""
        host, colon, port = text.strip().rpartition(":")
        if not colon or not port.isascii() or not port.isdigit() or int(port) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8000")
        return cls(host.strip("[]") or "0.0.0.0", int(port))

    def listen(self, option: str) -> socket.socket:
        """Bind and listen. `option` is the flag to name if that fails."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
            raise StartupError(
                f"Cannot listen on {self}: {cause.lower()}. Choose another address with {option}."
            ) from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
