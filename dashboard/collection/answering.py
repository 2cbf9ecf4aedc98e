"""Passes the dashboard's questions (`ExplainRequest` rows) to a leader, and stores its replies."""

import time
from concurrent.futures import Future, wait
from contextlib import suppress
from datetime import timedelta

import orjson
from django.utils import timezone

from controllers_app.models import ExplainRequest
from dashboard.database import schema
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.explanations import Reply
from pilothouse.reports.wire import encode
from pilothouse.runtime import ManagerStopped, ManagerThread

_MAX_QUESTIONS = 20  # The most questions that one step answers.
_QUESTION_LIFETIME = timedelta(seconds=5)
_REPLY_TIMEOUT = 1.5
# An open page repeats its question. So the table is polled faster for this many seconds after a
# question arrives.
_FAST_POLL_FOR = 30
_FAST_INTERVAL, _IDLE_INTERVAL = 0.03, 0.25


class Answerer:
    def __init__(self, thread: ManagerThread) -> None:
        self._thread = thread
        self._fast_until = 0.0

    def interval(self) -> float:
        return _FAST_INTERVAL if time.monotonic() < self._fast_until else _IDLE_INTERVAL

    def step(self) -> None:
        if not self._thread.leader:
            return
        schema.require_current()
        ours = ExplainRequest.objects.filter(operator__managers__identity=self._thread.identity)
        cutoff = timezone.now() - _QUESTION_LIFETIME
        waiting = ours.filter(reply__isnull=True, asked_at__gt=cutoff).order_by("-id")
        if not (questions := dict(waiting.values_list("pk", "question")[:_MAX_QUESTIONS])):
            return
        self._fast_until = time.monotonic() + _FAST_POLL_FOR
        with suppress(ManagerStopped):
            asked = {self._thread.ask(question): pk for pk, question in questions.items()}
            done, late = wait(asked, _REPLY_TIMEOUT)
            for future in late:
                future.cancel()
            for future in done:
                self._store(asked[future], future)
        ours.filter(asked_at__lt=cutoff).delete()

    def _store(self, pk: int, future: Future[Reply]) -> None:
        row = ExplainRequest.objects.filter(pk=pk)
        if future.cancelled():
            return
        if (error := future.exception()) is not None:
            crash_log.error("A question could not be answered", exc_info=error)
            row.delete()  # Otherwise the next step would ask the question again.
        else:
            row.update(reply=orjson.loads(encode(future.result())))
