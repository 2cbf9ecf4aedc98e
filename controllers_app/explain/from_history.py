"""The answer when no manager gives one. It says so, since things may have moved on."""

from datetime import datetime

from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Reconcile, RelatedObject
from core_app.pages.formats import relative
from pilothouse.reports.explanations import Answer, ObjectState, Owner, answer
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import clip, object_key

_GONE = {
    "deleted": "By then it had been deleted.",
    "deselected": "By then it had left the controller's selector.",
    "absent": "The controller had no such object then.",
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
    """`last_run`, `gone` and `pauses` are the owner's, if there is a `link` to one."""
    controller, main = status.controller, fleet.main_manager(status.controller.operator_id)
    past = [
        last_run_sentence(last_run, fleet.now) if is_own or link else "",
        *(f"{each.pause.by} has paused it: “{each.pause.reason}”." for each in pauses[:3]),
    ]
    past.append(_GONE.get(gone or "", ""))
    since = last_run.started_at if last_run else None
    state, why, fix = _last_state(last_run, gone, pauses), "Its manager did not answer in time.", ""
    if last_run is None:
        why += " Where the object stands is unknown."
    if status.report is None:
        since = fleet.last_heard.get(controller.operator_id)
        state, why = "offline", status.detail
        if since and not main:
            why += f" It was last heard {relative((fleet.now - since).total_seconds())}."
            fix = "Look at the manager's process and its log. Every object runs once it starts."
    elif status.state == "waiting" or (main and main.state == "blocked"):
        state, why = "waiting", f"No run can start. {status.detail.rstrip('.')}."
    owner: Owner | None = None
    if link:
        key = object_key(link.owner_namespace, link.owner_name)
        owner = {
            "api_version": controller.api_version,
            "kind": controller.kind,
            "namespace": link.owner_namespace,
            "name": link.owner_name,
            "state": state,
            "message": " ".join(filter(None, past)),
        }
        did = "written it" if link.written_at else "been caused by it"
        past.insert(0, f"Runs for {controller.kind} {key} have {did}.")
        state = state if state in ("offline", "waiting") else "owned"
    return answer(
        controller.key,
        state,
        why,
        "This answer comes from history, and may be out of date.",
        *past,
        fix=fix,
        since=since.timestamp() if since else None,
        next_at=last_run.next_at.timestamp()
        if last_run and last_run.next_at and status.report
        else None,
        owner=owner,
    )


def last_run_sentence(run: Reconcile | None, now: datetime) -> str:
    if run is None:
        return "No run of it is on record."
    ago = relative((now - run.started_at).total_seconds()).replace("now", "just now")
    error = f": {clip(run.error, 500).rstrip('.')}" if run.error else ""
    return f"The last run on record, {ago}, ended in {run.outcome}{error}."


def _last_state(run: Reconcile | None, gone: str | None, pauses: list[PauseStatus]) -> ObjectState:
    if any(each.state == "paused" for each in pauses):
        return "paused"
    if run is None:
        return "waiting"
    if run.outcome in FAILURES or run.outcome == "stale":
        return "backing-off" if run.next_at else "given-up"
    if gone:
        return "not-selected" if gone == "deselected" else "not-found"
    return "scheduled" if run.next_at else "idle"
