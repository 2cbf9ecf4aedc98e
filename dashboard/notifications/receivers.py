"""Reads and checks PILOTHOUSE_NOTIFY, and sends a message to one of its URLs.

Apprise runs in a short-lived child process. That puts a hard limit on a delivery's time, and keeps
Apprise's memory and logs out of the calling process.
"""

import hashlib
import json
import os
import subprocess
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple

from dashboard.notifications.messages import Message
from pilothouse.inputs.errors import StartupError
from pilothouse.local.process import python_module

TIMEOUT = 30  # The seconds that one delivery may take.
_SEVERITIES = {"error": ("error",), "warning": ("error", "warning")}


@dataclass(frozen=True)
class Receiver:
    url: str = field(repr=False)
    position: int
    service: str
    # A "pager" opens and closes incidents. An "open-only" pager cannot be told to close them.
    kind: Literal["plain", "pager", "open-only"] = "plain"

    def __str__(self) -> str:
        return f"receiver {self.position} ({self.service})"

    @cached_property
    def digest(self) -> str:
        """The URL's identifier in the database. The hash is slow, as a URL may hold a password."""
        return hashlib.pbkdf2_hmac("sha256", os.fsencode(self.url), b"notify", 100_000).hex()

    def send(self, message: Message) -> str:
        """Send the message. Return "" on success, and otherwise the reason for the failure."""
        return str(_ask_apprise({"url": self.url, "message": message})["error"])


class Configuration(NamedTuple):
    receivers: tuple[Receiver, ...]
    severities: tuple[str, ...]


def configuration() -> Configuration:
    """Read PILOTHOUSE_NOTIFY and PILOTHOUSE_NOTIFY_SEVERITY.

    If either is invalid, raise a `StartupError` that does not quote its value.
    """
    severity = os.environ.get("PILOTHOUSE_NOTIFY_SEVERITY", "").strip() or "error"
    if severity not in _SEVERITIES:
        raise StartupError("PILOTHOUSE_NOTIFY_SEVERITY must be error or warning.")
    urls = tuple(os.environ.get("PILOTHOUSE_NOTIFY", "").split())
    return Configuration(_checked(urls), _SEVERITIES[severity])


@cache
def _checked(urls: tuple[str, ...]) -> tuple[Receiver, ...]:
    if not urls:
        return ()
    answer = _ask_apprise({"urls": urls})
    if answer["error"]:
        raise StartupError(f"PILOTHOUSE_NOTIFY cannot be used: {answer['error']}")
    receivers = []
    for position, (url, service) in enumerate(zip(urls, answer["services"], strict=True), start=1):
        if (first := urls.index(url) + 1) < position:
            raise StartupError(
                f"PILOTHOUSE_NOTIFY cannot be used: URL {position} is the same as URL {first}"
            )
        receivers.append(Receiver(url, position, **service))
    return tuple(receivers)


def _ask_apprise(request: dict[str, object]) -> Any:
    argv, env = python_module("dashboard.notifications.apprise_process", str(TIMEOUT + 1))
    try:
        child = subprocess.run(
            argv,
            input=json.dumps(request).encode(),  # Any local user could read a URL in the arguments.
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: value for name, value in env.items() if not name.startswith("PILOTHOUSE_")},
            timeout=TIMEOUT,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return {"error": f"There was no answer within {TIMEOUT} s."}
    except subprocess.CalledProcessError as error:
        return {"error": f"The process that calls Apprise ended with status {error.returncode}."}
    except OSError as error:
        return {"error": f"The process that calls Apprise cannot start: {error.strerror}."}
    return json.loads(child.stdout)
