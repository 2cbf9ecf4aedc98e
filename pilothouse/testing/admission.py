"""Calls a webhook's handler in a test, without a cluster."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, cast

from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest, Webhook
from pilothouse.handlers.calls import Handler
from pilothouse.kube.kind import Kind, Object, ObjectT, Typed, as_object
from pilothouse.webhook.admission import Admitter
from pilothouse.webhook.review import Decision


@dataclass(frozen=True)
class Admission(Generic[ObjectT]):
    """The result of `admit`."""

    allowed: bool
    code: int
    message: str
    fields: list[str]  # The fields that an `Invalid` named, in order.
    object: ObjectT  # The object after the handler's edits. If it was refused, the object as given.
    patch: list[Object]
    warnings: list[str]


class _NoCluster:
    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("`admit` has no cluster to read; use the `cluster` fixture")


def admit(
    handler: Webhook,
    obj: ObjectT,
    *,
    old: Object | Typed | None = None,
    operation: str | None = None,
    user: str = "tester",
    dry_run: bool = False,
    subresource: str | None = None,
) -> Admission[ObjectT]:
    """Run a defaulter or a validator on `obj`, as a CREATE, or as an UPDATE if `old` is given.

    The handler gets the objects in the form that `obj` has: a dict, or an instance of its class.
    """
    kind, given, earlier = Kind.of(obj), as_object(obj), as_object(old)
    operation = (operation or ("CREATE" if old is None else "UPDATE")).upper()
    metadata: dict[str, Any] = given.get("metadata") or {}
    request = AdmissionRequest(
        operation=operation,
        object=given,
        old_object=given if operation == "DELETE" else earlier,
        name=metadata.get("name", ""),
        namespace=metadata.get("namespace"),
        user=user,
        dry_run=dry_run,
        subresource=subresource,
    )

    async def decide() -> Decision:
        admitter = Admitter(cast(Client, _NoCluster()))
        handlers = [Handler(handler, kind)]
        return await admitter.decide(handlers, kind, request, mutating=True, timeout=30)

    # Use another thread, so that `admit` works inside an async test too.
    with ThreadPoolExecutor(1) as thread:
        decision = thread.submit(lambda: asyncio.run(decide())).result()
    refusal = decision.refusal
    causes = () if refusal is None else refusal.details.get("causes", ())
    return Admission(
        allowed=refusal is None,
        code=200 if refusal is None else refusal.code,
        message="" if refusal is None else refusal.message,
        fields=[cause["field"] for cause in causes],
        object=kind.present(decision.object or given),
        patch=decision.patch,
        warnings=decision.warnings,
    )
