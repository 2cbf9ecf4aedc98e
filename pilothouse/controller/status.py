"""A controller's live state, for a snapshot."""

import heapq
from itertools import chain, islice

from pilothouse.controller.controller import Controller, wall_time
from pilothouse.kube.kind import Key
from pilothouse.reports.records import FAILURES
from pilothouse.reports.snapshot import (
    MAX_KEYS,
    ControllerInfo,
    ControllerStatus,
    FailingKey,
    HeldDeletion,
    ObjectKey,
    RunningKey,
    WaitingKey,
)
from pilothouse.reports.text import clip


def idle_status(info: ControllerInfo) -> ControllerStatus:
    """For a controller that does not run."""
    return {
        **info,
        "queue_depth": 0,
        "paused_count": 0,
        "running": [],
        "waiting": [],
        "waiting_count": 0,
        "failing": [],
        "failing_count": 0,
        "held_deletions": [],
        "outcomes": {},
        "filtered": 0,
    }


def live_status(info: ControllerInfo, controller: Controller) -> ControllerStatus:
    queue, waiting_for = controller.queue, controller.waiting_for
    depth = len(queue.ready) + len(queue.held)
    failing = [key for key, streak in controller.streaks.items() if streak.outcome in FAILURES]
    return {
        **info,
        "state": "waiting" if waiting_for else "running",
        "detail": clip(waiting_for or "; ".join(controller.sources.faults.values())),
        "queue_depth": depth,
        "paused_count": len(queue.held),
        "running": running_keys(controller)[:MAX_KEYS],
        "waiting": _waiting(controller),
        "waiting_count": depth + len(queue.timers),
        "failing": [_failing(controller, key) for key in sorted(failing)[:MAX_KEYS]],
        "failing_count": len(failing),
        "held_deletions": _held_deletions(controller),
        "outcomes": dict(controller.outcomes),
        "filtered": controller.sources.filtered,
    }


def running_keys(controller: Controller) -> list[RunningKey]:
    return [{**_named(key), "started_at": run.started_at} for key, run in controller.runs.items()]


def _named(key: Key) -> ObjectKey:
    return {"namespace": key[0], "name": key[1]}


def _waiting(controller: Controller) -> list[WaitingKey]:
    queue = controller.queue
    due = islice(chain(queue.ready.values(), queue.held.values()), MAX_KEYS)
    reasons = {work.key: work.causes[0].type for work in due}
    for key, timer in heapq.nsmallest(
        MAX_KEYS - len(reasons), queue.timers.items(), key=lambda item: item[1].at
    ):
        reasons[key] = timer.type
    return [
        {
            **_named(key),
            "next_at": wall_time(controller.queue.timers.get(key)),
            "reason": reason,
            "attempt": streak.attempts + 1 if (streak := controller.streaks.get(key)) else 1,
            "paused": key in queue.held,
        }
        for key, reason in reasons.items()
    ]


def _failing(controller: Controller, key: Key) -> FailingKey:
    streak = controller.streaks[key]
    return {
        **_named(key),
        "outcome": streak.outcome,
        "error": clip(streak.error, 500),
        "failures": streak.attempts,
        "since": streak.since,
        "next_at": wall_time(controller.queue.timers.get(key)),
    }


def _held_deletions(controller: Controller) -> list[HeldDeletion]:
    entries = (controller.sources.primary.get(key) for key in controller.queue.held)
    return [
        {**_named(entry.key), "finalizers": entry.load()["metadata"].get("finalizers") or []}
        for entry in islice((entry for entry in entries if entry and entry.terminating), MAX_KEYS)
    ]
