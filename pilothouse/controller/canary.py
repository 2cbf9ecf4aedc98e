"""Limits the number of objects whose children a new revision may change without an edit.

The count is in the dashboard's database, so that it survives a restart and a failover. An object is
counted there before its first change is sent. A dry run first shows whether a write is a change.
"""

import asyncio
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future

from pilothouse.client.api_request import ApiRequest
from pilothouse.client.connection import Connection, PendingWrite
from pilothouse.client.previews import would_change
from pilothouse.client.run_context import RunContext
from pilothouse.kube.kind import Key, Kind, group_kind

_ANSWER_TIMEOUT = 5  # The seconds that a write waits for the database.
_NEXT_PASS_TIMEOUT = 30  # The seconds that a pause waits for kopf's next pass over an object.
_ASK_AGAIN = 1  # The seconds after which a task that has outlived its run asks again.


class Canary:
    """One controller's canary. It is thread-safe, as a second cluster's client has a thread."""

    def __init__(self, kind: Kind) -> None:
        self.is_accepted = False  # The revision may now change any number of objects.
        self.has_seen_all = False  # The controller has reconciled every object at least once.
        self._kind = group_kind(kind)
        self._counted: set[Key] = set()
        self._asked: dict[Key, Future[bool]] = {}
        self._lock = threading.Lock()
        self._next_pass_by: dict[Key, float] = {}

    async def check(self, run: RunContext, connection: Connection, write: PendingWrite) -> None:
        """Return once the write may be sent. Otherwise withdraw the run, and raise.

        If the API server fails on the write's dry run, this raises that error as the write's own.
        """
        key = run.journal.run["namespace"], run.journal.run["name"]
        is_own = connection is run.connection and self._is_own_update(write.request, key)
        if run.origin == "edit" or is_own or write.request.resource.kind.kind == "Event":
            return
        while reason := await self._obstacle(key, connection, write.request):
            if not run.has_ended:
                run.withdraw(reason)
            elif write.may_wait:
                await asyncio.sleep(_ASK_AGAIN)
            else:
                raise TimeoutError
            run.check()

    def waiting(self) -> list[Key]:
        """Return the objects whose writes wait for the database to count them."""
        with self._lock:
            return list(self._asked)

    def answer(self, is_counted: Mapping[Key, bool], *, is_accepted: bool) -> None:
        with self._lock:
            self.is_accepted = is_accepted
            self._counted.update(key for key in is_counted if is_counted[key])
            for key in list(self._asked if is_accepted else is_counted):
                self._asked.pop(key).set_result(is_accepted or is_counted[key])

    def note_pass(self, key: Key, *, has_more: bool) -> None:
        """Note whether kopf has more handlers to call at once for an object's change.

        kopf makes a pass for each handler. A counted object gets them all, so that it shows the
        revision's whole effect.
        """
        if has_more and key in self._counted:
            self._next_pass_by[key] = time.monotonic() + _NEXT_PASS_TIMEOUT
        else:
            self._next_pass_by.pop(key, None)

    def is_finishing(self, key: Key) -> bool:
        return self._next_pass_by.get(key, 0) > time.monotonic()

    def finishing(self) -> list[Key]:
        return [key for key in self._next_pass_by if self.is_finishing(key)]

    def _is_own_update(self, request: ApiRequest, key: Key) -> bool:
        """Return whether the request updates the run's own object, which the canary allows.

        A deletion of that object is not allowed, because it deletes the children too.
        """
        is_own = (group_kind(request.resource.kind), request.key) == (self._kind, key)
        return is_own and request.method != "DELETE"

    async def _obstacle(self, key: Key, connection: Connection, request: ApiRequest) -> str:
        """Return why the write may not be sent now, or else ""."""
        if self.is_accepted or key in self._counted:
            return ""
        if not await would_change(connection, request):
            return ""
        try:
            async with asyncio.timeout(_ANSWER_TIMEOUT):
                is_counted = await asyncio.wrap_future(self._ask(key))
        except TimeoutError:
            return "The canary cannot store its count, because the database does not answer."
        return "" if is_counted else "The canary has paused the controller."

    def _ask(self, key: Key) -> Future[bool]:
        with self._lock:
            if key not in self._asked:
                self._asked[key] = asked = Future[bool]()
                asked.set_running_or_notify_cancel()  # A waiter's timeout must not cancel it.
            asked = self._asked[key]
            if self.is_accepted:
                self._asked.pop(key).set_result(True)
            return asked
