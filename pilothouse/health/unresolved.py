"""Keeps the failures that outlast a run, because the next run may not try that work again."""

from typing import NamedTuple

from pilothouse.client.journal import RefusedWrite
from pilothouse.controller.run import Run
from pilothouse.diagnosis.thresholds import LASTING
from pilothouse.health.edits import Edit
from pilothouse.health.problems import Named, Problem, sentence
from pilothouse.kube.kind import is_built_in
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import clip

MAX_UNRESOLVED = 10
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
        key: each for key, each in earlier.items() if not _is_made_good(each, run, handlers, edit)
    }
    for refused in run.journal.refused:
        if not _is_for_information(refused):
            key = key_of(Named(refused.kind, refused.key), refused.subresource)
            since = earlier[key].problem.since if key in earlier else run.started_at
            kept[key] = _refusal(refused, run, since, handlers)
    return dict(list(kept.items())[-MAX_UNRESOLVED:])


def _is_made_good(
    failure: Unresolved, run: Run, handlers: tuple[str, ...], edit: Edit | None
) -> bool:
    is_same_code = not failure.handlers or not set(handlers).isdisjoint(failure.handlers)
    if failure.problem.handler:
        return is_same_code  # If it has failed again, the controller's own record says so.
    run_at = failure.problem.run_at or 0
    follows_edit = edit is not None and edit.is_to_spec and run_at < edit.at <= run.started_at
    if _now_exists(failure, run, may_be_renamed=is_same_code or follows_edit):
        return True
    if run.outcome not in ("success", "requeue") or not is_same_code:
        return False
    # The run that a status write causes often only sees that there is nothing left to do.
    was_to_retry = failure.has_failed or failure.problem.health == "progressing"
    is_new_attempt = was_to_retry or not run.work.is_self_triggered
    return follows_edit or (is_new_attempt and not failure.is_lasting)


def _now_exists(failure: Unresolved, run: Run, *, may_be_renamed: bool) -> bool:
    """Return whether the run has created or found the object whose creation was refused."""
    if (about := failure.problem.about) is None:
        return False
    if failure.problem.cause.startswith("create ") and about.key[1]:
        _, cached = run.context.connection.cache.lookup(*about, metadata_only=True)
        if cached or run.context.seen.get(*about):
            return True
    # A run with no refusal has no more use for the refused name, which may have been random.
    is_any_name = may_be_renamed and not (about.key[1] and run.journal.refused)
    for write in run.journal.writes.items:
        if write["kind"] == about.kind.kind:
            is_same = (write["namespace"], write["name"]) == about.key
            if write["status"] == 201 and (is_same or is_any_name):
                return True
            if is_same and (write["verb"], write["status"]) == ("create", 409):
                return True
    return False


def _is_for_information(refused: RefusedWrite) -> bool:
    """An Event only informs, and a kind that the cluster lacks is an optional integration."""
    is_not_served = refused.status == 404 and not refused.message
    return refused.kind.kind == "Event" or (is_not_served and not is_built_in(refused.kind))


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
    unsaid = "it does not serve that kind or version" if status == 404 else f"HTTP {status}"
    reason = clip(refused.message, 1000) or unsaid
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
