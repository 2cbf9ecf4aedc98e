"""Explains the state of one of a controller's own objects: running, queued, paused and so on."""

import inspect
import time
from collections.abc import Iterator
from itertools import takewhile

from pilothouse.controller.activity import Activity, Dropped
from pilothouse.controller.rate_limits import RETRY_RATE
from pilothouse.controller.series import LONG_SERIES, MIN_INTERVAL
from pilothouse.controller.streaks import FailureStreak
from pilothouse.handlers.tracebacks import is_ours
from pilothouse.handlers.watch import filter_name
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.explanations import Answer, answer
from pilothouse.reports.text import UNKNOWN_WRITER, clip, counted, object_key
from pilothouse.reports.wording import listed, span

_TIMERS = {
    "requeue": "as its last run asked",
    "period": "by the controller's period",
    "retry": "as a retry",
    "updated": "for its own writes",
}


def queue_state(activity: Activity, key: Key) -> Answer:
    if key in activity.runs:
        return _running(activity, key)
    if activity.pauses_on(key):
        return _paused(activity, key)
    if key in activity.queue.ready:
        return _queued(activity, key)
    streak, next_at = activity.streaks.get(key), activity.next_run_at(key)
    dropped = dropped_change(activity, activity.registration.kind, key)
    if streak and next_at and streak.is_waiting:
        return _waiting(activity, streak, next_at, dropped)
    if streak and next_at:
        return _backing_off(activity, key, next_at, dropped)
    when = f"in {span(next_at - time.time())}" if next_at else ""
    if dropped and not (dropped.cause.is_status and (streak or next_at)):
        gave_up = f"It had given up on it: {_error(streak.error)}" if streak else ""
        later = f"The next run, {when}, will see the change." if next_at else ""
        return filtered(activity, dropped, gave_up, later, next_at=next_at)
    name = activity.registration.name
    if streak:
        return answer(
            name,
            "given-up",
            f"It gave up after {counted(streak.attempts, 'attempt')}: {_error(streak.error)}",
            *_other_errors(streak),
            f"No retry is scheduled. {_what_runs_it(activity)}",
            fix="Fix the cause. Then edit the object, or use Reconcile now.",
            since=streak.since,
        )
    if next_at:
        timer = activity.queue.timers[key]
        return answer(
            name,
            "scheduled",
            f"The next run is {when}, {_TIMERS[timer.type]}.",
            f"It is waiting: {_error(timer.reason)}" if timer.reason else "",
            next_at=next_at,
        )
    return answer(name, "idle", f"No run is due. {_what_runs_it(activity)}")


def with_series(state: Answer, activity: Activity, key: Key, pace_note: str = "") -> Answer:
    """Add the facts about the object's self-triggered runs, if there have been many in a row.

    A controller whose runs are not limited by the queue passes its own explanation in `pace_note`.
    """
    series = activity.queue.series.get(key)
    if series is None or series.runs < LONG_SERIES:
        return state
    paths = series.changing_paths()
    limit = (
        f"It is limited to {1 / MIN_INTERVAL:.0f} runs a second, until someone else changes it or "
        "a run waits."
    )
    sentences = [
        state["message"],
        f"Its last {series.runs:,} runs were asked for only by the controller's own writes or "
        f"immediate requeues, starting {span(time.monotonic() - series.since)} ago.",
        f"They keep changing {listed(paths, 5)}." if paths else "",
        pace_note or (limit if series.is_limited else ""),
    ]
    return state | {"message": clip(" ".join(filter(None, sentences)))}


def dropped_change(activity: Activity, kind: Kind, key: Key) -> Dropped | None:
    """Return the object's last change that a filter dropped, unless it was our own write."""
    dropped = activity.dropped.get((kind, key))
    stamp = dropped.cause.stamp if dropped else None
    return None if stamp and activity.made(stamp) else dropped


def filtered(
    activity: Activity, dropped: Dropped, *more: str, next_at: float | None = None
) -> Answer:
    return answer(
        activity.registration.name,
        "filtered",
        _describe(activity, dropped),
        *more,
        fix=f"If the reconciler reads that field, {_wider_filter(dropped)}. "
        "Reconcile now runs it once.",
        since=dropped.at,
        next_at=next_at,
        paths=dropped.cause.paths,
        writer=dropped.cause.writer,
    )


def _wider_filter(dropped: Dropped) -> str:
    """Suggest a filter that accepts what the current one does, and the dropped change too."""
    paths = dropped.cause.paths
    if any(not path.startswith(("metadata", "status")) for path in paths):
        missing = "generation_changed"
    elif any(path.startswith("metadata.labels") for path in paths):
        # Labels are checked first, because `kubectl apply` also changes an annotation.
        missing = "labels_changed"
    elif any(path.startswith("metadata.annotations") for path in paths):
        missing = "annotations_changed"
    else:
        return "widen the filter with a function that compares the field in `old` and `new`"
    present = filter_name(dropped.by)
    if present.startswith("any_of("):
        present = present.removeprefix("any_of(").removesuffix(")")
    return f"widen the filter to `any_of({present}, {missing})`"


def _describe(activity: Activity, dropped: Dropped) -> str:
    cause, code = dropped.cause, getattr(inspect.unwrap(dropped.by), "__code__", None)
    place = f"registered at {activity.registration.source}"
    if code and not is_ours(code.co_filename):
        place = f"at {code.co_filename}:{code.co_firstlineno}, {place}"
    return (
        f"{listed(cause.paths)} {'were' if len(cause.paths) > 1 else 'was'} changed by "
        f"{cause.writer or UNKNOWN_WRITER} "
        f"{span(time.time() - dropped.at)} ago, and the filter {filter_name(dropped.by)} "
        f"({place}) dropped that change."
    )


def _running(activity: Activity, key: Key) -> Answer:
    run = activity.runs[key]
    position, tasks = run.position(), run.journal.tasks
    return answer(
        activity.registration.name,
        "running",
        f"A run has been under way for {span(time.time() - run.started_at)}.",
        f"Its code is now at {position.where}." if position else "",
        f"The last task to finish was {tasks[-1]['name']}." if tasks else "",
        "It has been cut short, but holds the object until it ends." if run.is_revoked else "",
        "Changes have come since it began, and wait for it." if activity.queue.pending(key) else "",
        *_earlier_attempts(activity, key),
        since=run.started_at,
    )


def _paused(activity: Activity, key: Key) -> Answer:
    work, pauses = activity.queue.held.get(key), activity.pauses_on(key)
    ends = [pause.expires_at for pause in pauses if pause.expires_at]
    fix = "Resume the pause." + " The queued run then starts at once." * bool(work)
    if any(pause.is_canary for pause in pauses):
        fix = (
            "The canary set this pause. Read what the deploy has changed. If the changes are "
            "wrong, roll back before you resume."
        )
    return answer(
        activity.registration.name,
        "paused",
        "A pause holds it.",
        f"A run has been queued behind it for {span(time.monotonic() - work.ready_at)}."
        if work
        else "No run is queued behind it.",
        *_earlier_attempts(activity, key),
        fix=fix,
        next_at=max(ends) if work and len(ends) == len(pauses) else None,
    )


def _queued(activity: Activity, key: Key) -> Answer:
    ready, now = activity.queue.ready, time.time()
    waited = time.monotonic() - ready[key].ready_at
    ahead = sum(1 for _ in takewhile(lambda work: work.key != key, activity.queue.in_order()))
    runs = [f"{object_key(*k)} for {span(now - r.started_at)}" for k, r in activity.runs.items()]
    # A kopf controller has no fixed number of workers.
    workers = counted(activity.registration.workers or len(runs), "worker")
    rate = activity.registration.rate
    # More workers would not fix a failure or lift a rate limit.
    needs_workers = waited > 1 and key not in activity.streaks and not rate
    return answer(
        activity.registration.name,
        "queued",
        f"It has been queued for {span(waited)}, with {ahead:,} ahead of it.",
        f"The controller has {workers}, busy with {listed(runs)}." if runs else "",
        f"The controller is registered with rate={rate:g}, in runs a second." if rate else "",
        *_earlier_attempts(activity, key),
        fix="If such waits are usual, give the controller more workers." * needs_workers,
        since=now - waited,
    )


def _backing_off(activity: Activity, key: Key, next_at: float, dropped: Dropped | None) -> Answer:
    streak, timer = activity.streaks[key], activity.queue.timers.get(key)
    how = "with waits between them" if streak.waited else "in a row"
    return answer(
        activity.registration.name,
        "backing-off",
        f"{counted(streak.attempts, 'attempt')} {how} failed: {_error(streak.error)}",
        f"The next is in {span(next_at - time.time())}.",
        f"It comes later than its backoff, as the controller's retries are limited to {RETRY_RATE} "
        "a second."
        if timer and timer.is_rate_limited
        else "",
        *_other_errors(streak),
        _describe(activity, dropped) if dropped else "",
        fix="The last run has the traceback. Once that is fixed, press Reconcile now to retry.",
        since=streak.since,
        next_at=next_at,
    )


def _waiting(
    activity: Activity, streak: FailureStreak, next_at: float, dropped: Dropped | None
) -> Answer:
    failed = streak.interrupted
    return answer(
        activity.registration.name,
        "backing-off",
        f"It has been waiting for {span(time.time() - streak.since)}: {_error(streak.error)}",
        f"The next attempt is in {span(next_at - time.time())}.",
        f"Before this wait, an attempt failed: {_error(failed.error)}" if failed else "",
        *_other_errors(streak),
        _describe(activity, dropped) if dropped else "",
        since=streak.since,
        next_at=next_at,
    )


def _earlier_attempts(activity: Activity, key: Key) -> Iterator[str]:
    """Describe the earlier failures and waits of an object that is queued, running or paused."""
    if (streak := activity.streaks.get(key)) is None:
        return
    if streak.is_waiting:
        yield f"It has been waiting for {span(time.time() - streak.since)}: {_error(streak.error)}"
    if failed := streak.failures:
        yield f"{counted(failed.attempts, 'attempt')} failed so far: {_error(failed.error)}"
    yield from _other_errors(streak)


def _other_errors(streak: FailureStreak) -> Iterator[str]:
    """Describe the first error if it differs, and each other failing or waiting kopf handler."""
    if streak.failures and streak.first_error not in ("", streak.failures.error):
        yield f"The first error was: {_error(streak.first_error)}"
    for other in streak.others:
        state = "is waiting" if other.is_waiting else "has failed"
        yield f"Another handler {state}: {_error(other.error)}"


def _error(text: str) -> str:
    return f"{clip(text, 500).rstrip('.')}."


def _what_runs_it(activity: Activity) -> str:
    when, sources = activity.registration.when, activity.sources
    causes = [
        f"a change to it that passes {filter_name(when)}" if when else "a change to it",
        *(f"to a {kind.kind} that it owns" for kind in sources.child_watches),
        *(f"to a {informer.kind.kind} that maps to it" for _, informer in sources.watched),
    ]
    return f"It runs again on {', or '.join(dict.fromkeys(causes))}."
