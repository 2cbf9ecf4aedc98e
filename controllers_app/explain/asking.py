"""Putting a question to operators' leaders, through the database."""

import time
from collections.abc import Iterable

from django.conf import settings
from django.db import OperationalError, transaction

from controllers_app.fleet.status import Fleet
from controllers_app.models import Inquiry
from core_app.database import short_lock_wait
from pilothouse.reports.explanations import Question, Reply

_LOOK_EVERY = 0.02


class Asker:
    """All of its questions together wait for `ANSWER_WAIT` at most."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._deadline = time.monotonic() + settings.ANSWER_WAIT

    def ask(self, operator_ids: Iterable[int], question: Question) -> dict[int, Reply]:
        """The replies that came in time, by operator."""
        unasked = [pk for pk in set(operator_ids) if self._can_answer(pk)]
        waiting: list[int] = []
        replies: dict[int, Reply] = {}
        while (unasked or len(replies) < len(waiting)) and time.monotonic() < self._deadline:
            if unasked and (waiting := _file(unasked, question)):
                unasked = []
            time.sleep(_LOOK_EVERY)
            answered = Inquiry.objects.filter(pk__in=waiting, reply__isnull=False)
            replies = {
                pk: reply for pk, reply in answered.values_list("operator", "reply") if reply
            }
        return replies

    def _can_answer(self, operator_id: int) -> bool:
        main = self.fleet.main_manager(operator_id)
        return main is not None and main.leader and main.state != "blocked"


def _file(operator_ids: list[int], question: Question) -> list[int]:
    """Nothing, if the database is locked or full. History can still be read then."""
    try:
        with short_lock_wait(), transaction.atomic():
            rows = [Inquiry(operator_id=pk, question=question) for pk in operator_ids]
            return [row.pk for row in Inquiry.objects.bulk_create(rows)]
    except OperationalError:
        return []
