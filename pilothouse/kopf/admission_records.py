"""Records each admission that kopf answers, fails to answer, or is still stuck in."""

import asyncio
import base64
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jsonpatch
import orjson
from aiohttp import web

from pilothouse.kopf import internals
from pilothouse.kopf.calls import raised
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.registration import admission_handlers
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Object
from pilothouse.masking.masks import RunMasks, current_masks
from pilothouse.masking.secrets import remember
from pilothouse.registry.kopf_handlers import webhook_path
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.records import AdmissionRecord, Sink
from pilothouse.reports.text import summary
from pilothouse.webhook.records import record_of, unanswered
from pilothouse.webhook.review import Decision, Review
from pilothouse.webhook.server import caller_timeout, is_late

Admit = Callable[..., Awaitable[Any]]  # It takes an AdmissionReview, and returns the answer.

_LONGEST_TIMEOUT = 30  # Kubernetes allows no higher `timeoutSeconds`.
_CHECK_EVERY = 0.5


@dataclass(eq=False)
class _Admission:
    path: str
    review: bytes  # This is a copy, because a handler may change the object.
    fails_open: bool
    timeout: float
    started_at: float = field(default_factory=time.time)
    _began: float = field(default_factory=time.monotonic)

    @property
    def age(self) -> float:
        return time.monotonic() - self._began


class _Result(NamedTuple):
    """The result of an admission: kopf's `response`, or an `error` raised outside a handler."""

    response: Object | None = None
    error: Exception | None = None
    is_denial: bool = False


class AdmissionRecorder:
    def __init__(self, admit: Admit, registry: Any, manager: LoopBridge, sink: Sink) -> None:
        self._admit, self._registry, self._manager, self._sink = admit, registry, manager, sink
        # kopf's thread and the manager's both use this. The thread that pops an admission records
        # it.
        self._unrecorded: dict[_Admission, bool] = {}
        self._is_watching = False

    async def admit(self, request: Any, **given: Any) -> Any:
        """Call kopf's webhook function with the same arguments, and record the admission."""
        handler_id = given.get("webhook")
        handlers = [h for h in admission_handlers(self._registry) if handler_id in (None, h.id)]
        if not handlers:  # Nothing is served at that path.
            return await self._admit(request, **given)
        errors: list[Exception] = []
        raised.set(errors)
        current_masks.set(RunMasks())
        for name in ("object", "oldObject"):
            remember(request.get("request", {}).get(name))
        http = _http_request()
        admission = _Admission(
            webhook_path(handler_id or ""),
            orjson.dumps(request),
            fails_open=all(each.ignore_failures for each in handlers),
            timeout=_LONGEST_TIMEOUT if http is None else _timeout_of(http),
        )
        self._unrecorded[admission] = True
        try:
            answer = await self._admit(request, **given)
        except Exception as error:
            self._finish(admission, http, _Result(error=error))
            raise
        is_denial = any(isinstance(each, internals.PermanentError) for each in errors)
        self._finish(admission, http, _Result(answer["response"], is_denial=is_denial))
        return answer

    @contextmanager
    def watching_for_hangs(self) -> Iterator[None]:
        """Record each admission that times out during the block.

        The check runs on the manager's loop, because a handler may be blocking kopf's loop.
        """
        self._is_watching = True
        self._manager.call_soon(self._record_hangs)
        try:
            yield
        finally:
            self._is_watching = False

    def _record_hangs(self) -> None:
        for admission in list(self._unrecorded):
            if admission.age >= admission.timeout:
                self._record(admission, None)
        if self._is_watching:
            asyncio.get_running_loop().call_later(_CHECK_EVERY, self._record_hangs)

    def _finish(self, admission: _Admission, http: web.BaseRequest | None, result: _Result) -> None:
        age = admission.age
        is_unanswered = age >= admission.timeout or (http is not None and is_late(http, age))
        self._record(admission, None if is_unanswered else result)

    def _record(self, admission: _Admission, result: _Result | None) -> None:
        if not self._unrecorded.pop(admission, False):
            return
        try:
            if record := _record_of(admission, result):
                self._manager.call_soon(self._sink, record)
        except Exception:
            crash_log.exception("An admission was not recorded")


def _record_of(admission: _Admission, result: _Result | None) -> AdmissionRecord | None:
    """Build the record. `result` is None if the API server has stopped waiting for the answer."""
    try:
        kind, request = Review().parse(admission.review)
    except ApiError:
        return None  # The request did not come from an API server.
    decision = _decision(result, request.object, admission.fails_open) if result else Decision()
    record = record_of(admission.path, kind, request, decision, admission.started_at, admission.age)
    if result is None:
        return unanswered(record, admission.fails_open)
    return record | {"denied": result.is_denial and not record["allowed"]}


def _decision(result: _Result, obj: Object, fails_open: bool) -> Decision:
    if result.error is not None:
        failure = _Refusal(f"The webhook failed: {summary(result.error)}", code=500)
        return Decision(ignored=failure) if fails_open else Decision(refusal=failure)
    response = result.response or {}
    decision = Decision(warnings=response.get("warnings", []))
    if not response["allowed"]:
        decision.refusal = _Refusal(response["status"]["message"], code=response["status"]["code"])
    elif patch := response.get("patch"):
        decision.patch = orjson.loads(base64.b64decode(patch))
        decision.object = jsonpatch.apply_patch(obj, decision.patch)
    return decision


class _Refusal(ApiError):
    def __str__(self) -> str:
        return self.message  # The message is the handler's own text, whatever the status code is.


def _timeout_of(http: web.BaseRequest) -> float:
    return min(caller_timeout(http, _LONGEST_TIMEOUT), _LONGEST_TIMEOUT)


def _http_request() -> web.BaseRequest | None:
    """Return the aiohttp request that is being served, by searching the callers' variables.

    Only the request tells how long the API server waits, and whether it has hung up. kopf's servers
    do not pass it to the webhook function. Return None if the server does not use aiohttp.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in frame.f_locals.values():
            if isinstance(value, web.BaseRequest):
                return value
    return None
