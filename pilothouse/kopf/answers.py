"""Answers `pilothouse why` for a kopf controller, by adapting a native controller's answer."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.protocol import Explanation, ObjectLookup
from pilothouse.explain.queue_state import queue_state, with_series
from pilothouse.explain.relations import Relations
from pilothouse.kopf.fixes import FIXES
from pilothouse.kopf.handler_answers import HandlerAnswers
from pilothouse.kopf.progress import ObjectProgress
from pilothouse.kopf.run import KopfRun
from pilothouse.kube.kind import Key
from pilothouse.registry.kopf_handlers import KopfHandler
from pilothouse.reports.explanations import Answer, Handlers, answer
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed, span

_PACE_NOTE = "kopf sets its own pace, so they are not rate-limited."


class ObjectWork(NamedTuple):
    """What kopf has done for one object, and the runs that are under way for it."""

    progress: ObjectProgress | None
    runs: Sequence[KopfRun]
    daemons: Sequence[KopfRun]


@dataclass
class KopfAnswers:
    """Answers the questions about one kopf controller's objects."""

    handlers: Sequence[KopfHandler]
    activity: Activity
    # The activity of every controller in this manager, by name.
    all_activities: Mapping[str, Activity]
    settings: Any  # kopf's settings.
    work_on: Callable[[Key], ObjectWork]
    noted_since: float = field(default_factory=time.time)

    def explain(self, lookup: ObjectLookup) -> Explanation:
        found = Relations(self.activity, lookup, self._state_of).explain()
        may_exist = found.is_own and lookup.exists is not False
        if found.answer and may_exist and (entry := self.activity.sources.primary.get(lookup.key)):
            return found._replace(answer=found.answer | {"handlers": self._handlers_of(entry)})
        return found

    def _handlers_of(self, entry: CachedObject) -> Handlers:
        progress, runs, daemons = self.work_on(entry.key)
        answers = HandlerAnswers(
            self.handlers,
            self.activity,
            self.settings,
            entry.key,
            entry.load(),
            progress if progress and progress.uid == entry.uid else ObjectProgress(entry.uid),
            [run for run in (*runs, *daemons) if run.uid == entry.uid],
        )
        return {"uid": entry.uid, "noted_since": self.noted_since, "items": list(answers.all())}

    def _state_of(self, key: Key) -> Answer:
        """Turn the answer that a native controller would give into one about kopf's handlers."""
        progress, _, daemons = self.work_on(key)
        if progress and progress.ignored and self._is_operators_write(progress.ignored[1]):
            progress = replace(progress, ignored=None)
        usual = queue_state(self.activity, key)
        if usual["state"] in ("idle", "scheduled"):
            usual = _when_idle(usual, progress, self.handlers)
        names = [run.request.handler for run in daemons]
        running = f" Daemons that are running: {listed(names, 10)}." if names else ""
        has_no_fix = usual["state"] in ("backing-off", "queued") and not usual["fix"]
        fix = "" if has_no_fix else FIXES.get(usual["state"], usual["fix"])
        state = usual | {"message": clip(usual["message"] + running), "fix": fix}
        return with_series(state, self.activity, key, pace_note=_PACE_NOTE)

    def _is_operators_write(self, cause: Cause) -> bool:
        """Return whether any controller of this manager made the change."""
        return any(cause.stamp in each.possible_changes for each in self.all_activities.values())


def _when_idle(
    usual: Answer, progress: ObjectProgress | None, handlers: Sequence[KopfHandler]
) -> Answer:
    """Return the answer for an object that has no run under way or queued."""
    name, next_at = usual["controller"], usual["next_at"]
    if progress is None:
        return answer(
            name,
            "waiting",
            "kopf has yet to look at it.",
            fix="If this lasts, look at kopf's log. kopf waits until it has indexed every kind.",
        )
    active = [each for each in handlers if each.type != "index"]
    if not active:
        return answer(name, "idle", "kopf only indexes this kind.")
    if progress.is_selected is False:
        return answer(
            name,
            "not-selected",
            f"It matches the filters of no handler: {_listed(active)}.",
            fix="If it should be handled, change it so that it matches.",
        )
    soonest = min(progress.due, key=lambda each: progress.due[each].at, default="")
    later = f"{soonest} is next called in {span(next_at - time.time())}." if next_at else ""
    if progress.ignored and not (progress.ignored[1].is_status and next_at):
        at, cause = progress.ignored
        return answer(
            name,
            "filtered",
            f"{cause.writer or UNKNOWN_WRITER.capitalize()} changed {listed(cause.paths)} "
            f"{span(time.time() - at)} ago, and kopf called no handler for that.",
            later,
            fix="If a handler should act on that field, add a `@kopf.on.field` for it.",
            since=at,
            next_at=next_at,
            paths=cause.paths,
            writer=cause.writer,
        )
    if next_at:
        return answer(name, "scheduled", later, next_at=next_at)
    return answer(name, "idle", "No change is waiting to be handled.")


def _listed(handlers: Sequence[KopfHandler]) -> str:
    return listed((f"{each.id} ({each.filters or each.type})" for each in handlers), 6)
