"""Describes a controller's live state for a snapshot."""

import heapq
from collections.abc import Iterable
from itertools import chain, islice

from pilothouse.client.journal import identity
from pilothouse.controller.activity import Activity
from pilothouse.controller.canary import Canary
from pilothouse.controller.causes import Cause
from pilothouse.kube.kind import Key
from pilothouse.reports.canaries import CanaryState
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES, Identity
from pilothouse.reports.snapshot import (
    MAX_KEYS,
    ControllerInfo,
    ControllerStatus,
    FailingKey,
    HeldDeletion,
    ObjectKey,
    RunningKey,
    SourceStatus,
    WaitingKey,
)
from pilothouse.reports.text import clip

MAX_RUNNING = 1000  # The most runs that are listed for one pause.


def idle_status(info: ControllerInfo) -> ControllerStatus:
    """Return the status of a controller that does not run."""
    return {
        **info,
        "daemon_count": 0,
        "held_tasks": [],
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
        "sources": [],
        "catching_up": False,
        "empty_pauses": [],
    }


def live_status(info: ControllerInfo, activity: Activity) -> ControllerStatus:
    queue = activity.queue
    obstacle = waiting_for(activity) or activity.sources.primary.namespaces.why_none()
    running = islice(activity.runs.items(), MAX_KEYS)
    depth = len(queue.ready) + len(queue.held)
    failing = [
        key
        for key, streak in activity.streaks.items()
        if streak.outcome in FAILURES and not streak.is_waiting
    ]
    return idle_status(info) | {
        "state": "waiting" if obstacle else "running",
        "detail": clip(obstacle),
        "queue_depth": depth,
        "paused_count": len(queue.held),
        "running": [running_key(key, run.started_at) for key, run in running],
        "waiting": _waiting(activity),
        "waiting_count": depth + len(queue.timers),
        "failing": [_failing(activity, key) for key in sorted(failing)[:MAX_KEYS]],
        "failing_count": len(failing),
        "held_deletions": _held_deletions(activity),
        "outcomes": dict(activity.outcomes),
        "filtered": activity.sources.filtered,
        "sources": _sources(activity),
        "catching_up": _is_catching_up(activity),
        "empty_pauses": [each.id for each in activity.pauses if _covers_nothing(activity, each)],
    }


def _is_catching_up(activity: Activity) -> bool:
    return (
        not activity.sources.active
        or activity.sources.backlog.length("start") > 0
        or any(key not in activity.queue.held for key in activity.awaiting_first_run)
    )


def canary_state(activity: Activity, canary: Canary) -> CanaryState:
    is_held = waiting_for(activity) or any(not pause.name for pause in activity.pauses)
    if not (is_held or canary.has_seen_all):
        canary.has_seen_all = not (_is_catching_up(activity) or any(activity.unseen_keys()))
    return CanaryState(canary.waiting(), is_unhindered=canary.has_seen_all and not is_held)


def still_running(activity: Activity, pause: PauseScope) -> list[RunningKey]:
    """Return the runs that a pause waits for, including ended runs whose tasks are writing."""
    found = {key: run.started_at for key, run in activity.runs.items() if pause.covers(*key)}
    for key in activity.canary.finishing() if activity.canary and pause.is_canary else ():
        found.setdefault(key, pause.since or 0)
    for write in activity.gate.under_way():
        if pause.covers(*write.run) or (
            write.run not in activity.runs and pause.covers(*write.target)
        ):
            found.setdefault(write.run, write.started_at)
    return [running_key(key, at) for key, at in islice(found.items(), MAX_RUNNING)]


def waiting_for(activity: Activity) -> str | None:
    """Return why no run can start, or None if one can."""
    if activity.blocker:
        return str(activity.blocker)
    informer = activity.sources.awaited()
    return informer.obstacle() if informer else None


def _sources(activity: Activity) -> list[SourceStatus]:
    return [
        {
            "relation": relation,
            "api_version": informer.kind.api_version,
            "kind": informer.kind.kind,
            "labels": str(informer.scope.selector),
            "fields": informer.scope.fields,
            "metadata_only": informer.scope.metadata_only,
            "namespaces": informer.namespace_names(),
            "state": informer.state.value,
            "objects": objects,
        }
        for relation, informer, objects in activity.sources.describe()
    ]


def _covers_nothing(activity: Activity, pause: PauseScope) -> bool:
    primary, key = activity.sources.primary, (pause.namespace, pause.name)
    if not any(key) or primary.obstacle() or primary.obstacle(pause.namespace):
        return False
    if pause.name:
        keys: Iterable[Key] = [key, ("", pause.name)]
        if not pause.namespace:
            keys = chain(keys, (each.key for each in primary.entries() if pause.covers(*each.key)))
        return not any(activity.sources.own(each) or activity.queue.is_busy(each) for each in keys)
    reflector = primary.reflector(pause.namespace)
    return reflector is None or not reflector.store.has_any_in(pause.namespace)


def _named(key: Key) -> ObjectKey:
    return {"namespace": key[0], "name": key[1]}


def running_key(key: Key, started_at: float) -> RunningKey:
    return {"namespace": key[0], "name": key[1], "started_at": started_at}


def _waiting(activity: Activity) -> list[WaitingKey]:
    queue = activity.queue
    due = islice(chain(queue.in_order(), queue.held.values()), MAX_KEYS)
    causes = {work.key: work.causes[0] for work in due}
    for key, timer in heapq.nsmallest(
        MAX_KEYS - len(causes), queue.timers.items(), key=lambda item: item[1].at
    ):
        causes[key] = timer.as_cause()
    return [
        {
            **_named(key),
            "next_at": activity.next_run_at(key),
            "reason": cause.type,
            "source": _other_object(activity, key, cause),
            "attempt": streak.runs + 1 if (streak := activity.streaks.get(key)) else 1,
            "paused": key in queue.held,
        }
        for key, cause in causes.items()
    ]


def _other_object(activity: Activity, key: Key, cause: Cause) -> Identity | None:
    """Return the object whose change asked for the run, unless it is the one that will run."""
    if cause.kind is None or (cause.kind, cause.source) == (activity.registration.kind, key):
        return None
    return identity(cause.kind, *cause.source)


def _failing(activity: Activity, key: Key) -> FailingKey:
    streak = activity.streaks[key]
    return {
        **_named(key),
        "outcome": streak.outcome,
        "error": clip(streak.error, 500),
        "failures": streak.attempts,
        "since": streak.since,
        "next_at": activity.next_run_at(key),
    }


def _held_deletions(activity: Activity) -> list[HeldDeletion]:
    entries = (activity.sources.primary.get(key) for key in activity.queue.held)
    return [
        {**_named(entry.key), "finalizers": entry.load()["metadata"].get("finalizers") or []}
        for entry in islice((entry for entry in entries if entry and entry.terminating), MAX_KEYS)
    ]
