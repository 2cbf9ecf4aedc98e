"""Computes signatures, which are equal for errors with one cause even if their lines differ.

A signature may hold a host name that came from an object's field. It is only compared, and must
never leave the manager.
"""

import re
import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any
from urllib.parse import urlsplit

from pilothouse.client.permissions import missing_permission
from pilothouse.handlers.tracebacks import position
from pilothouse.reports.text import clip, summary

# Unrelated bugs raise these errors with the same text, such as `KeyError: 'spec'`.
_BUGS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    NameError,
    RecursionError,
    TypeError,
    ValueError,
)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_PYTHON_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def signature_of(error: BaseException) -> str:
    """Return the address that failed, the permission that is missing, or else the error's text.

    Return "" if the error is too general to identify a cause.
    """
    chain = list(_chain(error))
    for each in chain:
        if address := _address_with_server_error(each) or _address_in(each.__traceback__):
            return address
    text = summary(chain[0])
    if permission := missing_permission(text):
        return str(permission)
    if isinstance(chain[0], _BUGS) or text == type(chain[0]).__name__:
        return ""
    return clip(_PYTHON_ADDRESS.sub("", text))


def signature_of_stack(stack: TracebackType | None) -> str:
    """Return the address that a slow run is calling, or else the line that it has reached."""
    if address := _address_in(stack):
        return address
    found = position(traceback.walk_tb(stack))
    return found.where if found else ""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """Yield the error and then its causes. An exception group is replaced by its first error."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            yield error
            if error.__cause__ is not None:
                error = error.__cause__
            else:
                # A bug in an `except` block is not caused by the error that the block handles.
                error = None if isinstance(error, _BUGS) else error.__context__


def _address_with_server_error(error: Any) -> str:
    """Return the address of a 5xx answer, from the error of urllib, requests, httpx or aiohttp."""
    with suppress(Exception):  # The attributes of an unknown exception may do anything.
        response = getattr(error, "response", None)
        status = error.status if response is None else response.status_code
        source = getattr(error, "request_info", error) if response is None else response
        return _address_of_url(source.url) if status >= 500 else ""
    return ""


def _address_in(stack: TracebackType | None) -> str:
    """Return the address that a network library is connecting to or reading from in the stack."""
    for frame, _ in traceback.walk_tb(stack):
        with suppress(Exception):  # Another version of the library may have other variables.
            if address := _address_in_frame(frame):
                return address
    return ""


def _address_in_frame(frame: FrameType) -> str:
    match frame.f_globals.get("__name__"), frame.f_code.co_name:
        case "socket", "create_connection":
            return _address(*frame.f_locals["address"])
        case "asyncio.streams", "open_connection":
            return _address(frame.f_locals["host"], frame.f_locals["port"])
        case ("http.client", "request" | "getresponse") | ("urllib3.connectionpool", "urlopen"):
            return _address(frame.f_locals["self"].host, frame.f_locals["self"].port)
        case "httpx._client", "_send_single_request":
            return _address_of_url(frame.f_locals["request"].url)
        case "aiohttp.connector", "connect":
            return _address_of_url(frame.f_locals["req"].url)
        case "aiohttp.client_reqrep", "start":
            return _address_of_url(frame.f_locals["self"].url)
    return ""


def _address_of_url(url: object) -> str:
    parts = urlsplit(str(url))
    return _address(parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme))


def _address(host: object, port: object) -> str:
    return f"address {host}:{port}".lower() if host else ""
