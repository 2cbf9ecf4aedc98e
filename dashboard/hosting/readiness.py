"""Keeps a web process out of its Service until the database is migrated and has its admin."""

from collections.abc import Callable
from typing import Any

from asgiref.typing import ASGI3Application, ASGIReceiveCallable, ASGISendCallable, Scope

_HEADERS = [(b"content-type", b"text/plain"), (b"cache-control", b"no-store")]
_START: Any = {"type": "http.response.start", "status": 503, "headers": _HEADERS}
_BODY: Any = {"type": "http.response.body", "body": b"database not ready\n"}


def unready_until(is_ready: Callable[[], bool], application: ASGI3Application) -> ASGI3Application:
    """`/healthz` reads one table, so by itself it would pass on the schema of an older release."""

    async def guarded(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] == "http" and scope["path"] == "/healthz" and not is_ready():
            await send(_START)
            await send(_BODY)
        else:
            await application(scope, receive, send)

    return guarded
