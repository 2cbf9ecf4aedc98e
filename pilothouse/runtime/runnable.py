"""Runs an operator's long-running task, and restarts it when it fails."""

import asyncio
import logging
import time
from collections.abc import Callable

from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.kube.errors import backoff
from pilothouse.registry.registrations import RunnableRegistration
from pilothouse.reports.snapshot import RunnableStatus
from pilothouse.reports.text import clip, summary

log = logging.getLogger("pilothouse.runnable")

_LONGEST_BACKOFF = 60
_CLEAN_UP_TIME = 5


class Runnable:
    def __init__(
        self,
        registration: RunnableRegistration,
        operator: str,
        connection: Connection,
        is_leader: Callable[[], bool],
    ) -> None:
        self.leader_only = registration.leader_only
        self.status: RunnableStatus = {
            "name": registration.name,
            "source": str(registration.source),
            "leader_only": registration.leader_only,
            "state": "waiting",
            "detail": "",
            "restarts": 0,
        }
        self._registration = registration
        self._field_manager = f"{operator}/{registration.name}"
        self._connection = connection
        self._may_act = is_leader if self.leader_only else lambda: True
        self._caller: Caller | None = None
        self._task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._caller is None:
            self._caller = Caller(self._field_manager, may_act=self._may_act)
            self._task = asyncio.create_task(self._keep_running(self._caller, self._task))

    def cancel(self, reason: str) -> None:
        if self._caller and self._task:
            self._caller.revoke(reason)
            self._task.cancel()
        self._caller = None
        self.status |= {"state": "waiting", "detail": reason}

    async def stop(self) -> None:
        """Cancel the task. Its client keeps working for a few seconds, so that it can clean up."""
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task], timeout=_CLEAN_UP_TIME)
        self.cancel("the manager has stopped")
        self.status |= {"state": "stopped", "detail": ""}

    async def _keep_running(self, caller: Caller, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await asyncio.wait([previous])
        failures = 0
        task = asyncio.current_task()
        assert task is not None
        while True:
            self.status["state"] = "running"
            self.status["detail"] = self.status["detail"] if failures else ""
            began = time.monotonic()
            try:
                await self._registration.run(Client(self._connection, caller))
            except BaseException as error:
                if task.cancelling():
                    return
                name = self._registration.name
                log.error("The runnable %s failed:\n%s", name, user_traceback(error).rstrip())
                self.status |= {"state": "restarting", "detail": clip(summary(error), 500)}
            else:
                if not task.cancelling():
                    self.status |= {"state": "finished", "detail": ""}
                return
            failures = failures + 1 if time.monotonic() - began < _LONGEST_BACKOFF else 1
            await asyncio.sleep(backoff(failures, 0.25, _LONGEST_BACKOFF))
            self.status["restarts"] += 1
