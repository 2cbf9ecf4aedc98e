"""Writes how a run ended to its object's status, for `ready_condition=True`."""

from pilothouse.client import patches
from pilothouse.client.events import post_event
from pilothouse.client.session import Session
from pilothouse.controller.outcomes import Decision, sole_cause
from pilothouse.handlers.reconcile import RetryError, TerminalError
from pilothouse.kube.conditions import READY, as_map, conditions_by_type
from pilothouse.kube.kind import Object, is_terminating, label
from pilothouse.kube.ready import FAILURE_REASONS, ReadyReason
from pilothouse.masking.masks import mask
from pilothouse.reports.text import clip, summary


class ReadyNotStored(Exception):
    """The API server dropped the Ready condition, because the kind's schema lacks it."""


async def write(session: Session, obj: Object, decision: Decision) -> None:
    """Write the Ready condition and `observedGeneration`, unless they are right already.

    `obj` is the object as it was when the run began. The run cannot have seen an earlier spec, so
    that object's generation is the one to report.
    """
    generation, kept = obj["metadata"].get("generation"), session.caller.kept_ready
    is_set_by_run = kept is not None and kept.is_set_by_run
    reason, message = _describe(decision, obj)
    wanted = {"type": READY, "status": reason.status, "reason": reason.value, "message": message}
    patch: Object = {}

    def make_patch(current: Object) -> Object | None:
        patch.clear()
        observed = as_map(current.get("status")).get("observedGeneration")
        if _is_overtaken(generation, observed, current):
            return None
        conditions = patches.changed_conditions(current, wanted, generation)
        if conditions and not is_set_by_run:
            patch["conditions"] = conditions
        # The field may be missing because the schema lacks it. So it is added only along with a
        # change of Ready, whoever made that.
        is_news = bool(patch) or _ready_of(current) != _ready_of(obj)
        if generation and observed != generation and (is_news or observed is not None):
            patch["observedGeneration"] = generation
        return {"status": dict(patch)} if patch else None

    stored = await patches.edit(session, obj, make_patch, status=True)
    if "conditions" not in patch:
        return
    if _ready_of(stored) is None:
        raise ReadyNotStored(
            f"The API server dropped the Ready condition of {label(obj)}. Add status.conditions "
            "and status.observedGeneration to the schema in its CustomResourceDefinition."
        )
    if reason in FAILURE_REASONS:
        await post_event(session, stored, reason.value, message, warning=True)


def _ready_of(obj: Object) -> Object | None:
    return conditions_by_type(obj).get(READY)


def _is_overtaken(generation: int | None, observed: object, current: Object) -> bool:
    """Return whether another manager has reported on a later spec than the run saw.

    A status that was restored from a backup may name a generation that the object never had.
    """
    latest = current["metadata"].get("generation", 0)
    return type(observed) is int and generation is not None and generation < observed <= latest


def _describe(decision: Decision, obj: Object) -> tuple[ReadyReason, str]:
    if decision.error:
        cause = sole_cause(decision.error)
        text = summary(cause)
        if isinstance(cause, RetryError | TerminalError):  # Their text is written for people.
            text = text.removeprefix(f"{type(cause).__name__}: ")
        if decision.is_waiting:
            return ReadyReason.WAITING, clip(text)
        has_given_up = decision.outcome == "terminal"
        return ReadyReason.GAVE_UP if has_given_up else ReadyReason.FAILED, clip(text)
    if decision.reason:
        return ReadyReason.WAITING, clip(mask(decision.reason))
    return ReadyReason.DELETING if is_terminating(obj) else ReadyReason.SUCCEEDED, ""
