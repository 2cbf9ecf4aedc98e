"""Parses `HOST:PORT` addresses and URLs."""

import os
import socket
from typing import NamedTuple, Self
from urllib.parse import SplitResult, urlsplit

from pilothouse.inputs.errors import StartupError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `HOST:PORT` or `[IPV6]:PORT`. `:PORT` means all IPv4 and IPv6 addresses."""
        host, colon, port = text.strip().rpartition(":")
        if not colon or not port.isascii() or not port.isdigit() or int(port) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:8000")
        return cls(host.strip("[]"), int(port))

    @classmethod
    def from_url(cls, url: str) -> Self:
        """Return the address at which kopf would listen for a `--liveness` URL."""
        problem = f"{url!r} is not of the form http://HOST:PORT/PATH"
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            raise ValueError(problem) from None
        if parts.scheme != "http" or not parts.netloc or port == 0:
            raise ValueError(problem)
        return cls(parts.hostname or "localhost", port or 80)

    @property
    def is_everywhere(self) -> bool:
        return self.host in ("", "0.0.0.0", "::")

    def nearby(self) -> "Address":
        """Return the address at which a program on this machine can connect."""
        return Address("127.0.0.1", self.port) if self.is_everywhere else self

    def listen(self, option: str) -> socket.socket:
        """Return a listening socket. If binding fails, the error suggests changing `option`."""
        dual_stack = self.host in ("", "::") and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if dual_stack or ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(
                self, family=family, backlog=1024, dualstack_ipv6=dual_stack
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
            raise StartupError(
                f"Cannot listen on {self}: {cause.lower()}. Choose another address with {option}."
            ) from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def split_url(text: str, *schemes: str) -> SplitResult | None:
    """Return the URL's parts, or None unless it has one of `schemes`, a host and a valid port."""
    try:
        url = urlsplit(text)
        return url if url.scheme in schemes and url.hostname and url.port != 0 else None
    except ValueError:
        return None
