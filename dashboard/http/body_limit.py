"""Refuse a huge request body as it arrives. Django would spool all of it to disk first."""

from typing import Any

from asgiref.typing import (
    ASGI3Application,
    ASGIReceiveCallable,
    ASGIReceiveEvent,
    ASGISendCallable,
    Scope,
)


def limit_bodies(application: ASGI3Application, limit: int) -> ASGI3Application:
    refusal = b'{"detail": "The body is larger than %d bytes."}' % limit
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(refusal))]
    start: Any = {"type": "http.response.start", "status": 413, "headers": headers}

    async def limited(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        received = 0

        async def receive_within_limit() -> ASGIReceiveEvent:
            nonlocal received
            message = await receive()
            received += len(message["body"]) if message["type"] == "http.request" else 0
            if received <= limit:
                return message
            await send(start)
            await send({"type": "http.response.body", "body": refusal, "more_body": False})
            return {"type": "http.disconnect"}  # on which Django drops the request

        await application(scope, receive_within_limit, send)

    return limited
