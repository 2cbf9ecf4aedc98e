"""Keeps refused writes after their run has ended, because the next run may not retry them."""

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
_INVALID = (400, 422)  # With these statuses, the same write will always be refused again.
# These statuses are transient, as server errors are. 0 means that there was no response.
_TRANSIENT = (0, 409, 429)


class Unresolved(NamedTuple):
    problem: Problem
    # A lasting failure is a refused creation. It remains until the object is written or the spec is
    # edited.
    is_lasting: bool = True
    handlers: tuple[str, ...] = ()  # The kopf handlers of the run that sent the write.
    # The run failed too, so the refusal is shown as a detail of that failure.
    has_failed: bool = False


def key_of(named: Named, subresource: str = "") -> str:
    return f"{named} {subresource}".strip()


def after_run(earlier: dict[str, Unresolved], run: Run, edit: Edit | None) -> dict[str, Unresolved]:
    """Return the failures that remain unresolved after the run."""
    handlers = tuple(each["name"] for each in run.journal.tasks if run.registration.runs_kopf)
    kept = {
        key: each for key, each in earlier.items() if not _is_resolved(each, run, handlers, edit)
    }
    for refused in run.journal.refused:
        if not _is_for_information(refused):
            key = key_of(Named(refused.kind, refused.key), refused.subresource)
            since = earlier[key].problem.since if key in earlier else run.started_at
            kept[key] = _refusal(refused, run, since, handlers)
    return dict(list(kept.items())[-MAX_UNRESOLVED:])


def _is_resolved(
    failure: Unresolved, run: Run, handlers: tuple[str, ...], edit: Edit | None
) -> bool:
    is_same_code = not failure.handlers or not set(handlers).isdisjoint(failure.handlers)
    if failure.problem.handler:
        # If the handler has failed again, the controller's failure streak reports that.
        return is_same_code
    run_at = failure.problem.run_at or 0
    follows_edit = edit is not None and edit.is_to_spec and run_at < edit.at <= run.started_at
    if _now_exists(failure, run, may_be_renamed=is_same_code or follows_edit):
        return True
    if run.outcome not in ("success", "requeue") or not is_same_code:
        return False
    # A run that the controller's own status write triggered often skips the work, so it is no new
    # attempt.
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
    # The refused name may have been random. If this run had no refusal, the creation of any object
    # of the kind counts.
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
    """Return whether the refusal is harmless.

    An Event only informs, and a custom kind that the cluster lacks is taken to be optional.
    """
    is_not_served = refused.status == 404 and not refused.message
    return refused.kind.kind == "Event" or (is_not_served and not is_built_in(refused.kind))


def _refusal(
    refused: RefusedWrite, run: Run, since: float, handlers: tuple[str, ...]
) -> Unresolved:
    named, status = Named(refused.kind, refused.key), refused.status
    has_failed = run.outcome in (*FAILURES, "stale")
    is_transient = status in _TRANSIENT or status >= 500
    will_retry = has_failed or bool(run.waiting_for)
    # A conflict means that the object has changed, and that change usually causes another run.
    is_own_conflict = status == 409 and named == (run.registration.kind, run.work.key)
    is_awaited = (will_retry and status not in _INVALID) or (
        is_transient and (run.next_run is not None or is_own_conflict)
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
