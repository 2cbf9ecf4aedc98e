import asyncio
import sys

from dashboard.hosting.polls import one_poll_at_a_time


def test_refreshes_take_turns_and_other_requests_do_not_wait(monkeypatch):
    monkeypatch.setattr(sys, "setswitchinterval", lambda seconds: None)
    started = []

    async def scenario():
        clicked = asyncio.Event()

        async def application(scope, receive, send):
            started.append(scope["path"])
            if scope["path"] == "click":
                clicked.set()
            await clicked.wait()

        paced, poll = one_poll_at_a_time(application), [(b"hx-trigger", b"page")]
        requests = {"first": poll, "second": poll, "click": []}
        scopes = ({"type": "http", "path": p, "headers": h} for p, h in requests.items())
        await asyncio.gather(*(paced(scope, None, None) for scope in scopes))

    asyncio.run(scenario())

    assert started == ["first", "click", "second"]
