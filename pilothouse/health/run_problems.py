"""Finds the problems that an object's runs show: failures, waits and refused writes.

It also describes missing or changed children, and blocked deletions.
"""

import re
from collections.abc import Iterator

from pilothouse.client.journal import bounded_paths
from pilothouse.controller.activity import Activity
from pilothouse.controller.streaks import FailureStreak
from pilothouse.diagnosis.stuck_deletion import describe_finalizers
from pilothouse.diagnosis.thresholds import FEW, LASTING, LOOP_RUNS
from pilothouse.health.histories import History
from pilothouse.health.made_children import MadeChild
from pilothouse.health.problems import Problem, sentence
from pilothouse.kube import managed_fields
from pilothouse.kube.kind import Key, Object, deleted_at
from pilothouse.reports.text import UNKNOWN_WRITER, clip
from pilothouse.reports.wording import listed

_WAIT_TYPE = re.compile(r"\b(RetryError|TemporaryError): ")


def problems_of_runs(activity: Activity, key: Key, history: History | None) -> Iterator[Problem]:
    published = activity.streaks.get(key)
    streaks = [published, *published.others] if published else []
    # Failures that alternate with waits are still reported as failures.
    streaks += [s.interrupted for s in streaks if s.interrupted and s.interrupted.attempts >= FEW]
    unresolved = (history and history.unresolved) or {}
    details = [each.problem for each in unresolved.values() if each.has_failed]
    for streak in streaks:
        if streak.is_waiting:
            text = sentence(f"It is waiting: {clip(_WAIT_TYPE.sub('', streak.error, 1), 1000)}")
            yield Problem("waiting", "progressing", text, streak.since, run_at=streak.run_at)
            yield from (each for each in details if each.run_at == streak.run_at)
        # It is normal for a busy object to have a few write conflicts in a row.
        elif streak.outcome != "stale" or streak.attempts >= LOOP_RUNS:
            yield _failure(streak, [each for each in details if each.run_at == streak.run_at])
    yield from (each.problem for each in unresolved.values() if not each.has_failed)
    if history and history.waiting:
        yield history.waiting._replace(text=sentence(history.waiting.text))


def _failure(streak: FailureStreak, refusals: list[Problem]) -> Problem:
    has_given_up = streak.outcome == "terminal"
    opening = "A run failed, and will not be retried" if has_given_up else "The last run failed"
    parts = [sentence(f"{opening}: {clip(streak.error, 600)}")]
    # A client's own error may leave out the server's reason.
    parts += [each.text for each in refusals[-1:] if each.text[-30:-1] not in parts[0]]
    if streak.first_error not in ("", streak.error):
        parts.append(sentence(f"The first error was: {clip(streak.first_error, 600)}"))
    return Problem(
        "run-failed",
        "degraded",
        " ".join(parts),
        streak.error_since,
        cause=streak.handler,
        handler=streak.handler if has_given_up else "",
        about=refusals[-1].about if refusals else None,
        run_at=streak.run_at,
    )


def pending_run(activity: Activity, key: Key) -> str:
    """Describe the unfinished run that a change or the manager's start triggered, or return ""."""
    queue, run = activity.queue, activity.runs.get(key)
    for work, state in (
        (run.work if run and not run.is_background else None, "is under way"),
        (queue.ready.get(key), "is queued"),
        (queue.held.get(key), "is held by a pause"),
    ):
        if work and any(each.is_request for each in work.causes):
            return f"A run for the latest change {state}."
        if work and key in activity.awaiting_first_run:
            return f"Its first run since the manager started {state}."
    return ""


def child_problem(child: MadeChild, activity: Activity, history: History) -> Problem | None:
    """Return the problem of a child that is gone or has been changed."""
    named = child.named
    if child.missing_since and not child.is_namespace_in_doubt(history.ref.key):
        problem = Problem("child-missing", "degraded", "", child.missing_since)
        fact, remedy = f"{named}, which its runs made, is gone", "made it again"
    elif child.changed and not child.missing_since:
        paths = bounded_paths(child.changed.shown)[0]
        problem = Problem("child-changed", "degraded", "", child.changed.since, paths=tuple(paths))
        writers = listed(clip(each, 200) for each in child.changed.writers) or UNKNOWN_WRITER
        were, them = ("was", "it") if len(paths) == 1 else ("were", "them")
        fact = f"{listed(paths)} of {named} {were} changed by {writers}"
        remedy = f"restored {them}"
    else:
        return None
    key = history.ref.key
    is_awaited = history.waiting or (activity.queue.is_busy(key) and history.run_at < problem.since)
    is_watched = any(kind.kind == named.kind.kind for kind in activity.sources.child_watches)
    text = f"{fact}, and no run has {remedy}{' yet' if is_awaited else ''}."
    if not is_watched:
        why = (
            "kopf follows no children" if activity.registration.runs_kopf else "it is not in `owns`"
        )
        text += f" The kind {named.kind.kind} is not watched, as {why}, so this starts no run."
    return problem._replace(
        health="progressing" if is_awaited else "degraded",
        text=text,
        cause=named.kind.kind,
        about=named,
        patience=LASTING,
    )


def deletion_problem(obj: Object, activity: Activity | None, key: Key) -> Problem:
    held = managed_fields.finalizers(obj)
    parts = [f"Its deletion waits on {describe_finalizers(held)}."]
    if not held:
        parts = ["Its deletion has begun, and no finalizer holds it."]
    elif activity:
        parts.append(_part_in_deletion(activity, key))
    paths = ("metadata.finalizers",) if held else ()
    text = clip(" ".join(parts))
    return Problem("deletion-blocked", "terminating", text, deleted_at(obj) or 0, paths=paths)


def _part_in_deletion(activity: Activity, key: Key) -> str:
    name, clean_up = activity.registration.name, activity.clean_up(key)
    if clean_up.has_finalizer is False:
        return f"The finalizer of {name} is not on it."
    if activity.pauses_on(key):
        return f"A pause keeps {name} from running."
    obstacles = [each.sentence for each in clean_up.unfinished]
    if (failure := clean_up.failure) and failure.handler:
        obstacles.append(f"The handler `{failure.handler}` of {name} is failing.")
    elif failure:
        obstacles.append(f"The runs of {name} for it are failing.")
    if obstacles:
        return " ".join(obstacles)
    if key in activity.runs:
        return f"{name} is running for it now."
    if activity.will_run(key) or clean_up.wait:
        return f"{name} has another run due for it."
    return f"{name} has no run to come for it."
