"""Reports why kopf has paused itself for a peer. kopf does the peering, which this only reads."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from pilothouse.kopf import internals
from pilothouse.reports.text import clip
from pilothouse.reports.wording import listed

_KINDS = ("KopfPeering", "ClusterKopfPeering")


class Peering:
    """Follows kopf's peering objects and its pause toggle. It runs on kopf's thread."""

    def __init__(self, settings: Any, identity: str, report: Callable[[str], None]) -> None:
        """`report` gets the reason for a pause whenever it changes, and "" when the pause ends."""
        self._settings, self._identity, self._report = settings, identity, report
        self._pause: asyncio.Future[Any] = asyncio.get_running_loop().create_future()
        self._objects: dict[str, dict[str, Any]] = {}  # Each peering object's status, by its name.
        self._is_paused = False

    def follow(self, toggle: Any) -> None:
        """Take the toggle that kopf turns on while it is paused."""
        if not self._pause.done():
            self._pause.set_result(toggle)

    async def keep_reporting(self) -> None:
        toggle = await self._pause
        while True:
            await toggle.wait_for(not self._is_paused)
            self._is_paused = not self._is_paused
            self._report(self._reason() if self._is_paused else "")

    async def noting_peers(self, events: AsyncIterator[Any], resource: Any) -> AsyncIterator[Any]:
        async for event in events:
            if resource.kind in _KINDS and event is not internals.LISTED:
                self._note(resource.kind, event["object"])
            yield event

    def _note(self, kind: str, obj: dict[str, Any]) -> None:
        metadata = obj["metadata"]
        if metadata.get("name") == self._settings.peering.name:
            name = "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))
            self._objects[f"{kind} {name}"] = obj.get("status") or {}
            if self._is_paused:
                self._report(self._reason())

    def _reason(self) -> str:
        own = self._settings.peering
        peers = [
            (peer, where)
            for where, status in self._objects.items()
            for peer in self._live_peers(status)
            if peer.priority >= own.priority
        ]
        if not peers:
            return f"kopf is waiting for its peering object {own.name}, which is mandatory"
        names = listed(f"{each.identity} (priority {each.priority}, in {at})" for each, at in peers)
        is_tie = all(each.priority == own.priority for each, _ in peers)
        return clip(
            f"This operator has priority {own.priority}, so it yields to {names}"
            + ". kopf pauses all peers that have the same priority" * is_tie
        )

    def _live_peers(self, status: dict[str, Any]) -> list[Any]:
        peers = []
        for identity, fields in status.items():
            with suppress(TypeError, ValueError):  # kopf reports a malformed entry itself.
                peers.append(internals.Peer(identity=identity, **fields))
        return [each for each in peers if not each.is_dead and each.identity != self._identity]
