"""Refuses an oversized request body as it arrives, before Django spools all of it to disk."""

import asyncio
from contextlib import suppress
from typing import Any

from asgiref.typing import (
    ASGI3Application,
    ASGIReceiveCallable,
    ASGIReceiveEvent,
    ASGISendCallable,
    Scope,
)

# Most clients send the whole body before they read the response. The rest of the body is read and
# discarded, within these limits, so that the client sees the 413.
_DRAINED_BYTES = 64 * 2**20
_DRAIN_SECONDS = 5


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
            if message.get("more_body"):
                await _drain(receive)
            await send(start)
            await send({"type": "http.response.body", "body": refusal, "more_body": False})
            return {"type": "http.disconnect"}  # This makes Django drop the request.

        await application(scope, receive_within_limit, send)

    return limited


async def _drain(receive: ASGIReceiveCallable) -> None:
    drained = 0
    with suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while drained < _DRAINED_BYTES:
                message = await receive()
                if message["type"] != "http.request" or not message.get("more_body"):
                    return
                drained += len(message["body"])
