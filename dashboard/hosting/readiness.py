"""Answers requests with 503 while the database's schema is not this release's."""

from typing import Any

import orjson
from asgiref.typing import ASGI3Application, ASGIReceiveCallable, ASGISendCallable, Scope

from dashboard.database.schema import NEEDS_UPGRADE
from dashboard.hosting.database import Database


def require_current_schema(database: Database, application: ASGI3Application) -> ASGI3Application:
    """Wrap the application, so that it refuses requests while the schema is not current.

    Every request is refused under a newer schema, and during the migration at start. If that
    migration fails, only `/healthz` is refused, and the other views explain the outage. `/healthz`
    reads one table, so without this wrapper it would pass on an older release's schema.
    """

    async def guarded(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        if scope["type"] == "http" and (reason := _reason_to_refuse(database, scope["path"])):
            await _refuse(scope["path"], reason, send)
        else:
            await application(scope, receive, send)

    return guarded


def _reason_to_refuse(database: Database, path: str) -> str | None:
    if database.is_newer:
        return NEEDS_UPGRADE
    if path == "/healthz" and not database.ready:
        return "database not ready"
    if database.is_starting:
        return "The database is being prepared. Try again shortly."
    return None


async def _refuse(path: str, detail: str, send: ASGISendCallable) -> None:
    content_type, body = b"text/plain", f"{detail}\n".encode()
    if path.startswith("/api/"):
        content_type, body = b"application/json", orjson.dumps({"detail": detail})
    headers = [(b"content-type", content_type), (b"cache-control", b"no-store")]
    start: Any = {"type": "http.response.start", "status": 503, "headers": headers}
    end: Any = {"type": "http.response.body", "body": body}
    await send(start)
    await send(end)
