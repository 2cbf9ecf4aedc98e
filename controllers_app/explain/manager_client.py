"""Asks the leading managers of operators about an object.

A question is an `ExplainRequest` row. The leader polls for these, and writes its reply into each.
"""

import time
from collections.abc import Iterable
from typing import Literal

from django.conf import settings
from django.db import OperationalError, transaction

from controllers_app.explain.kinds import KnownKind
from controllers_app.fleet.status import Fleet
from controllers_app.models import ExplainRequest
from core_app import scoping
from core_app.database import short_lock_wait
from pilothouse.reports.explanations import Question, Reply

_POLL_SECONDS = 0.02


class ManagerClient:
    """Asks managers on behalf of one HTTP request.

    Each question waits for at most `ANSWER_WAIT`. A manager that does not reply in time is not
    asked again during the request.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._silent: set[int] = set()  # The ids of the operators that have missed a question.

    def ask(
        self,
        operator_ids: Iterable[int],
        about: Literal["explain", "locate"],
        kinds: Iterable[KnownKind],
        namespace: str,
        name: str,
    ) -> dict[int, Reply]:
        """Return the replies that arrive in time, by operator id."""
        question: Question = {
            "type": about,
            "kinds": [(each.api_version, each.kind) for each in dict.fromkeys(kinds)],
            "namespace": namespace,
            "name": name,
            "own_only": scoping.allowed_operators().is_limited,
        }
        asked = {pk for pk in set(operator_ids) - self._silent if self._can_answer(pk)}
        waiting: list[int] = []
        replies: dict[int, Reply] = {}
        deadline = time.monotonic() + settings.ANSWER_WAIT
        while len(replies) < len(asked) and time.monotonic() < deadline:
            if not waiting:
                waiting = _create_requests(asked, question)
            time.sleep(_POLL_SECONDS)
            answered = ExplainRequest.objects.filter(pk__in=waiting, reply__isnull=False)
            replies = {
                pk: reply for pk, reply in answered.values_list("operator", "reply") if reply
            }
        self._silent |= asked - replies.keys()
        return replies

    def _can_answer(self, operator_id: int) -> bool:
        main = self.fleet.main_manager(operator_id)
        return main is not None and main.leader and main.state != "blocked"


def _create_requests(operator_ids: set[int], question: Question) -> list[int]:
    """Store the question for each operator, and return the ids of the new rows.

    Return an empty list if the database is locked or full.
    """
    try:
        with short_lock_wait(), transaction.atomic():
            rows = [ExplainRequest(operator_id=pk, question=question) for pk in operator_ids]
            return [row.pk for row in ExplainRequest.objects.bulk_create(rows)]
    except OperationalError:
        return []
