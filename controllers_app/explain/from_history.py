"""Builds an answer from history, for a controller whose manager has not replied."""

from datetime import datetime

from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Reconcile, RelatedObject
from core_app.history.tables import WAITING
from core_app.pages.formats import relative_in_sentence
from pilothouse.reports.explanations import Answer, ObjectState, Owner, answer
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import clip, object_key

_GONE_SENTENCES = {
    "deleted": "By then it had been deleted.",
    "deselected": "By then it had left the controller's selector.",
    "absent": "The controller no longer has such an object.",
}


def from_history(
    fleet: Fleet,
    status: ControllerStatus,
    last_run: Reconcile | None,
    gone: str | None,
    pauses: list[PauseStatus],
    link: RelatedObject | None,
    is_own: bool,
) -> Answer:
    """Return the answer for one controller.

    `is_own` says whether the controller reconciles the object's kind. If the object is a child,
    `link` leads to its owner, and `last_run`, `gone` and `pauses` describe that owner.
    """
    controller, main = status.controller, fleet.main_manager(status.controller.operator_id)
    history = [
        last_run_sentence(last_run, fleet.now) if is_own or link else "",
        *(f"{each.pause.by} has paused it: “{each.pause.reason}”." for each in pauses[:3]),
        _GONE_SENTENCES.get(gone or "", ""),
    ]
    since = last_run.started_at if last_run else None
    next_at = last_run.next_at if last_run and status.report else None
    state = _last_state(last_run, gone, pauses)
    reason, fix = "Its manager did not answer in time.", ""
    if last_run is None:
        reason += " The object's state is unknown."
    if status.report is None:
        since = fleet.last_heard.get(controller.operator_id)
        state, reason = "offline", status.detail
        if since and not main:
            reason += f" It was last heard {ago(since, fleet.now)}."
            fix = "Look at the manager's process and its log. Every object runs once it starts."
    elif status.state == "waiting" or (main and main.state == "blocked"):
        state, reason = "waiting", f"No run can start. {status.detail.rstrip('.')}."
    owner: Owner | None = None
    if link:
        key = object_key(link.owner_namespace, link.owner_name)
        owner = {
            "api_version": controller.api_version,
            "kind": controller.kind,
            "namespace": link.owner_namespace,
            "name": link.owner_name,
            "state": state,
            "message": " ".join(filter(None, history)),
        }
        history.insert(0, f"Runs for {controller.kind} {key} have {_what_runs_did(link)}.")
        state = state if state in ("offline", "waiting") else "owned"
    return answer(
        controller.key,
        state,
        reason,
        "This answer comes from history, and may be out of date.",
        *history,
        fix=fix,
        since=since.timestamp() if since else None,
        next_at=next_at.timestamp() if next_at else None,
        owner=owner,
    )


def ago(moment: datetime, now: datetime) -> str:
    return relative_in_sentence((now - moment).total_seconds())


def last_run_sentence(run: Reconcile | None, now: datetime) -> str:
    if run is None:
        return "No run of it is on record."
    error = f": {clip(run.error, 500).rstrip('.')}" if run.error else ""
    ending = "asked to wait" if run.result == WAITING else f"ended in {run.outcome}"
    return f"The last run on record, {ago(run.started_at, now)}, {ending}{error}."


def _what_runs_did(link: RelatedObject) -> str:
    """Return how the owner's runs involved the linked object, as words that follow "have"."""
    if link.written_at:
        return "written it"
    return "deleted it, or seen its deletion" if link.deleted_at else "been caused by it"


def _last_state(run: Reconcile | None, gone: str | None, pauses: list[PauseStatus]) -> ObjectState:
    """Return the state that the last run and the pauses left the object in."""
    if gone:
        return "not-selected" if gone == "deselected" else "not-found"
    if any(each.state == "paused" for each in pauses):
        return "paused"
    if run is None:
        return "waiting"
    if run.outcome in FAILURES or run.outcome == "stale":
        return "backing-off" if run.next_at else "given-up"
    return "scheduled" if run.next_at else "idle"
