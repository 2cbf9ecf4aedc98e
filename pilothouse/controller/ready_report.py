"""Writes how a run ended to its object's status, for `ready_condition=True`."""

import logging

from pilothouse.client import patches
from pilothouse.client.events import post_event
from pilothouse.client.session import Session
from pilothouse.controller.outcomes import Decision, sole_cause
from pilothouse.handlers.reconcile import RetryError, TerminalError
from pilothouse.kube import managed_fields
from pilothouse.kube.conditions import READY, as_map, conditions_by_type
from pilothouse.kube.errors import ApiError, NoStatusSubresource
from pilothouse.kube.kind import Object, is_terminating, label
from pilothouse.kube.ready import FAILURE_REASONS, ReadyReason
from pilothouse.masking.masks import mask
from pilothouse.reports.text import clip, summary

log = logging.getLogger("pilothouse.ready")

# A retry would get these status codes again, so such a refusal must not hold up a clean-up.
_REFUSALS = (400, 403, 422)


class ReadyNotStored(Exception):
    """The API server dropped the Ready condition, because the kind's schema lacks it."""


async def write(session: Session, obj: Object, decision: Decision) -> None:
    """Write the Ready condition and `observedGeneration`, unless they are right already.

    `obj` is the object as it was when the run began. The run cannot have seen an earlier spec, so
    that object's generation is the one to report.
    """
    generation, kept = obj["metadata"].get("generation"), session.caller.kept_ready
    reason, message = _describe(decision, obj)
    is_set_by_run = kept is not None and kept.is_set_by_run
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
        # If the schema drops observedGeneration, every run would write it again. So a missing one
        # is added only if the manager changes Ready, or the run has set it.
        is_news = bool(patch) or is_set_by_run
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


async def remove(session: Session, obj: Object) -> Object:
    """Remove this controller's Ready condition from an object that it will no longer reconcile.

    Setting it to False could overwrite the report of a controller that has taken the object over.
    If the API server refuses the write, this logs a warning and returns the object unchanged.
    """

    def make_patch(current: Object) -> Object | None:
        if (ready := _ready_of(current)) is None:
            return None
        conditions = current["status"]["conditions"]
        path = "status", "conditions", conditions.index(ready), "reason"
        if managed_fields.owner(current, path) != session.caller.field_manager:
            return None
        return {"status": {"conditions": [each for each in conditions if each is not ready]}}

    try:
        return await patches.edit(session, obj, make_patch, status=True)
    except ApiError as error:
        if not isinstance(error, NoStatusSubresource) and error.code not in _REFUSALS:
            raise
        log.warning("The Ready condition could not be removed: %s", summary(error))
        return obj


def _ready_of(obj: Object) -> Object | None:
    return conditions_by_type(obj).get(READY)


def _is_overtaken(generation: int | None, observed: object, current: Object) -> bool:
    """Return whether another manager has reported on a later spec than the run saw.

    A status that was restored from a backup may name a generation that the object never had.
    """
    latest = current["metadata"].get("generation", 0)
    return type(observed) is int and generation is not None and generation < observed <= latest


def _describe(decision: Decision, obj: Object) -> tuple[ReadyReason, str]:
    if decision.error is not None:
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
