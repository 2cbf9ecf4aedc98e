"""Keeps the failures that outlast a run, because the next run may not try that work again."""

from typing import NamedTuple

from pilothouse.client.journal import RefusedWrite
from pilothouse.controller.run import Run
from pilothouse.diagnosis.thresholds import LASTING
from pilothouse.health.edits import Edit
from pilothouse.health.problems import Named, Problem, sentence
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import clip

MAX_UNRESOLVED = 10
HANDLER = "handler "  # The key of a kopf handler's failure is this, and then the handler's id.
_INVALID = (400, 422)  # The same write will always be refused again.
_PASSING = (0, 409, 429)  # Like a server error, these say nothing about the write itself.


class Unresolved(NamedTuple):
    problem: Problem
    # A refused creation stands until the object is written, or until the spec is edited.
    is_lasting: bool = True
    handlers: tuple[str, ...] = ()  # The kopf handlers of the run that sent the write.
    has_failed: bool = False  # The run failed too, so this is only a detail of that failure.


def key_of(named: Named, subresource: str = "") -> str:
    return f"{named} {subresource}".strip()


def after_run(earlier: dict[str, Unresolved], run: Run, edit: Edit | None) -> dict[str, Unresolved]:
    """Return what is unresolved once the run has ended."""
    handlers = tuple(each["name"] for each in run.journal.tasks if run.registration.runs_kopf)
    kept = {
        key: each
        for key, each in earlier.items()
        if not _is_made_good(key, each, run, handlers, edit)
    }
    for refused in run.journal.refused:
        if refused.kind.kind != "Event":
            key = key_of(Named(refused.kind, refused.key), refused.subresource)
            since = earlier[key].problem.since if key in earlier else run.started_at
            kept[key] = _refusal(refused, run, since, handlers)
    return dict(list(kept.items())[-MAX_UNRESOLVED:])


def _is_made_good(
    key: str, failure: Unresolved, run: Run, handlers: tuple[str, ...], edit: Edit | None
) -> bool:
    if key.startswith(HANDLER):
        return key.removeprefix(HANDLER) in handlers
    about, run_at = failure.problem.about, failure.problem.run_at or 0
    for write in run.journal.writes.items:
        if about and write["kind"] == about.kind.kind:
            is_same = (write["namespace"], write["name"]) == about.key
            # A child with a generated name is made good by another of its kind.
            if write["status"] == 201 and (is_same or _is_unnamed(about, run)):
                return True
            if is_same and write["verb"] == "create" and write["status"] == 409:
                return True
    if run.outcome not in ("success", "requeue"):
        return False
    is_same_code = not failure.handlers or not set(handlers).isdisjoint(failure.handlers)
    if edit and edit.is_to_spec and run_at < edit.at <= run.started_at:
        return is_same_code or not run.is_background
    # The run that a status write causes often only sees that there is nothing left to do.
    was_to_retry = failure.has_failed or failure.problem.health == "progressing"
    is_new_attempt = was_to_retry or not run.work.is_self_triggered
    return not failure.is_lasting and is_same_code and is_new_attempt


def _is_unnamed(about: Named, run: Run) -> bool:
    """Return whether the run has no more use for the refused name, as with a random one."""
    return not about.key[1] or not run.journal.refused


def _refusal(
    refused: RefusedWrite, run: Run, since: float, handlers: tuple[str, ...]
) -> Unresolved:
    named, status = Named(refused.kind, refused.key), refused.status
    has_failed = run.outcome in (*FAILURES, "stale")
    is_passing = status in _PASSING or status >= 500
    will_retry = has_failed or bool(run.waiting_for)
    # A conflict means that the object has changed, and that change usually causes another run.
    is_own_conflict = status == 409 and named == (run.registration.kind, run.work.key)
    is_awaited = (will_retry and status not in _INVALID) or (
        is_passing and (run.next_run is not None or is_own_conflict)
    )
    verb, _, subresource = refused.verb.partition("_")
    target = str(named) if named.key[1] else f"a {named.kind.kind}"
    target = f"the {subresource} of {target}" if subresource else target
    action = "refused" if status else "did not answer"
    reason = clip(refused.message, 1000) or f"HTTP {status}"
    problem = Problem(
        "write-refused",
        "progressing" if is_awaited else "degraded",
        sentence(f"The API server {action} the request to {verb} {target}: {reason}"),
        since,
        cause=f"{refused.verb} {refused.kind.kind} {status}",
        about=named,
        run_at=run.started_at,
        patience=LASTING,
    )
    is_lasting = refused.verb in ("create", "apply") and not (will_retry or is_awaited)
    return Unresolved(problem, is_lasting, handlers, has_failed)
