"""Calling a webhook's handler with no cluster."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NoReturn, cast

from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest, Webhook
from pilothouse.handlers.calls import Handler
from pilothouse.kube.kind import Kind, Object
from pilothouse.webhook.admission import Admitter
from pilothouse.webhook.review import Decision


@dataclass(frozen=True)
class Admission:
    allowed: bool
    code: int
    message: str
    fields: list[str]  # those that an `Invalid` named, in order
    object: Object  # as the handler left it; as it was given, if refused
    patch: list[Object]
    warnings: list[str]


class _NoCluster:
    def __getattr__(self, name: str) -> NoReturn:
        raise RuntimeError("`admit` has no cluster to read; use the `cluster` fixture")


def admit(
    handler: Webhook,
    obj: Object,
    *,
    old: Object | None = None,
    operation: str | None = None,
    user: str = "tester",
    dry_run: bool = False,
    subresource: str | None = None,
) -> Admission:
    """Run a defaulter or a validator on `obj`: a CREATE, or with `old`, an UPDATE."""
    operation = (operation or ("CREATE" if old is None else "UPDATE")).upper()
    metadata: dict[str, Any] = obj.get("metadata") or {}
    request = AdmissionRequest(
        operation=operation,
        object=obj,
        old_object=obj if operation == "DELETE" else old,
        name=metadata.get("name", ""),
        namespace=metadata.get("namespace"),
        user=user,
        dry_run=dry_run,
        subresource=subresource,
    )

    async def decide() -> Decision:
        admitter = Admitter(cast(Client, _NoCluster()))
        handlers = [Handler(handler)]
        return await admitter.decide(handlers, Kind.of(obj), request, mutating=True, timeout=30)

    # On another thread, so that it works in an async test too.
    with ThreadPoolExecutor(1) as thread:
        decision = thread.submit(lambda: asyncio.run(decide())).result()
    refusal = decision.refusal
    return Admission(
        allowed=refusal is None,
        code=refusal.code if refusal else 200,
        message=refusal.message if refusal else "",
        fields=[cause["field"] for cause in refusal.details.get("causes", ())] if refusal else [],
        object=decision.object or obj,
        patch=decision.patch,
        warnings=decision.warnings,
    )
