"""Stores the leader's revision, and answers its canaries from the count in the database."""

from collections.abc import Callable

from django.db.models import QuerySet

from controllers_app import canaries
from controllers_app.models import CodeRevision, Manager
from pilothouse.kube.kind import Key
from pilothouse.reports.canaries import CanaryAnswer, CanaryState
from pilothouse.runtime import ManagerThread

# A revision is accepted once a controller has run it for this many seconds without a pause.
# Otherwise routine changes, such as a nightly Job, would reach the canary's limit and pause the
# controller long after the deploy.
ACCEPTED_AFTER = 3600


class CanarySync:
    def __init__(
        self, thread: ManagerThread, manager: QuerySet[Manager], clock: Callable[[], float]
    ) -> None:
        self._thread, self._manager, self._clock = thread, manager, clock
        self._revision: CodeRevision | None = None
        self._unhindered_since: dict[str, float] = {}

    def forget(self) -> None:
        """Drop the cached revision. Call this when the manager gets a new row or stops leading."""
        self._revision = None
        self._unhindered_since.clear()

    def store(self) -> dict[str, CanaryAnswer]:
        """Count the objects whose runs wait for a canary, and return each controller's answer."""
        limit = self._thread.options.canary
        if not (self._thread.leader and (name := self._thread.revision)):
            self.forget()
            return {}
        if self._revision is None:
            operator = self._manager.select_related("operator").get().operator
            self._revision = canaries.note_leader(operator, name, has_canary=bool(limit))
        revision = self._revision
        if not (limit and (states := self._thread.canaries())):
            return {}
        answers = {}
        accepted = set(revision.canaries.exclude(accepted_at=None).values_list("controller"))
        for controller, state in states.items():
            is_accepted = revision.is_accepted or (controller,) in accepted
            if not is_accepted and self._has_run_long_enough(revision, controller, state):
                canaries.accept(revision, controller)
                is_accepted = True
            is_counted: dict[Key, bool] = {}
            if state.waiting and not is_accepted:
                is_counted = canaries.count(revision, controller, state.waiting, limit)
            if is_counted or is_accepted:
                answers[controller] = CanaryAnswer(is_counted, is_accepted)
        return answers

    def _has_run_long_enough(
        self, revision: CodeRevision, controller: str, state: CanaryState
    ) -> bool:
        if not state.is_unhindered:
            self._unhindered_since.pop(controller, None)
            return False
        if controller not in self._unhindered_since:
            canaries.note_all_seen(revision, controller)
        since = self._unhindered_since.setdefault(controller, self._clock())
        return self._clock() - since >= ACCEPTED_AFTER
