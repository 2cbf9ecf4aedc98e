"""Runs a path's handlers on one admission request."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import orjson

from pilothouse.client.client import Client
from pilothouse.client.forms import to_json
from pilothouse.handlers.admission import AdmissionRequest, FieldError, Invalid
from pilothouse.handlers.calls import Handler
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.kube.diff import json_patch
from pilothouse.kube.errors import ApiError, DoesNotFit
from pilothouse.kube.kind import Kind, Object, as_object
from pilothouse.reports.text import summary
from pilothouse.webhook.calls import HandlerPool, WebhookTimeout
from pilothouse.webhook.review import Decision

log = logging.getLogger("pilothouse.webhook")

THREADS = 32


class Admitter:
    def __init__(self, client: Client) -> None:
        self._pool = HandlerPool(client, THREADS)

    async def decide(
        self,
        handlers: Sequence[Handler],
        kind: Kind,
        request: AdmissionRequest,
        *,
        mutating: bool,
        timeout: float,
        fail_open: bool = False,
    ) -> Decision:
        """Run the handlers in order until one refuses. Each defaulter sees the earlier edits.

        With `fail_open`, a request that times out is allowed unchanged.
        """
        decision = Decision(warnings=request.warnings)
        current, plain = request.object, Kind(kind.api_version, kind.kind)
        deadline = asyncio.get_running_loop().time() + timeout
        for handler in handlers:
            form = handler.kind if handler.kind and not _has_other_kind(current, kind) else plain
            old = request.old_object and form.present(_copy(request.old_object))
            own = replace(request, object=form.present(_copy(current)), old_object=old)
            as_read = as_object(own.object) if form.model else None
            result = await self._pool.call(handler, own, deadline)
            try:
                if result.error is not None:
                    raise result.error
                if result.value is not None and result.value is not own.object:
                    # Otherwise a validator that returns False would allow everything.
                    raise TypeError("A webhook returns nothing: it edits request.object, or raises")
                if mutating and request.operation != "DELETE":
                    edited = _copy(dict(to_json(own.object)))
                    current = _with_edits(current, as_read, edited) if form.model else edited
            except BaseException as error:
                refusal = _refusal(_cause(error, form, current), handler, kind, request.name)
                if fail_open and isinstance(error, WebhookTimeout):
                    request.warn(f"{handler.name} did not answer in time, so it was skipped")
                    decision.ignored = refusal
                else:
                    decision.refusal = refusal
                return decision
        decision.object = current
        decision.patch = json_patch(request.object, current) if mutating else []
        return decision


def _copy(value: Any) -> Any:
    """Copy through JSON, which raises if a defaulter added a value that JSON cannot hold."""
    return orjson.loads(orjson.dumps(value))


def _with_edits(sent: Any, as_read: Any, edited: Any) -> Any:
    """Apply a typed defaulter's edits to the object as it was sent.

    Reading an object into a class drops nulls and reformats times and quantities. Those differences
    must not appear in the patch.
    """
    forms = (sent, as_read, edited)
    if all(isinstance(each, dict) for each in forms):
        merged = {key: value for key, value in sent.items() if key not in as_read}
        for key, value in edited.items():
            is_in_all = key in sent and key in as_read
            merged[key] = _with_edits(sent[key], as_read[key], value) if is_in_all else value
        return merged
    if all(isinstance(each, list) and all(isinstance(i, dict) for i in each) for each in forms):
        return [*map(_with_edits, *forms), *edited[len(sent) :]]
    return sent if orjson.dumps(as_read) == orjson.dumps(edited) else edited


def _has_other_kind(obj: Object, kind: Kind) -> bool:
    """Return whether the object has another kind, as the `scale` subresource's objects do."""
    return bool(obj.get("kind", kind.kind) != kind.kind)


def _cause(error: BaseException, kind: Kind, obj: Object) -> BaseException:
    """Return the error to report. A crash on an invalid object is blamed on the object."""
    try:
        if not isinstance(error, ApiError | WebhookTimeout):
            kind.present(obj, checked=True)
    except DoesNotFit as invalid:
        return Invalid(FieldError(f, "FieldValueInvalid", why) for f, why in invalid.faults.items())
    return error


def _refusal(error: BaseException, handler: Handler, kind: Kind, name: str) -> ApiError:
    """Convert a handler's exception to the error that the user gets. A crash is logged too."""
    if isinstance(error, Invalid):
        return error.about(kind, name)
    if isinstance(error, ApiError):
        return error
    log.error("The webhook %s failed:\n%s", handler.name, user_traceback(error).rstrip())
    return ApiError(f"{handler.name} failed: {summary(error)}", code=500, reason="InternalError")
