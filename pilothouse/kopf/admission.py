"""Wraps kopf's webhooks, to record admissions, share configurations and supply a default server."""

import asyncio
import base64
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jsonpatch
import orjson
from aiohttp import web

from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import internals
from pilothouse.kopf.calls import raised
from pilothouse.kopf.events import Wrapped
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Object
from pilothouse.masking.masks import RunMasks, current_masks
from pilothouse.masking.secrets import remember
from pilothouse.registry.kopf_handlers import ADMISSION, webhook_path
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.records import AdmissionRecord
from pilothouse.webhook.configurations import KINDS, kopf_configuration_name
from pilothouse.webhook.port import certificates_for
from pilothouse.webhook.records import record_of, unanswered
from pilothouse.webhook.replicas import Endpoint, SharedConfiguration
from pilothouse.webhook.review import Decision, Review
from pilothouse.webhook.server import is_late

if TYPE_CHECKING:
    from pilothouse.webhook.certificates import Certificates

log = logging.getLogger("pilothouse.kopf")

_http: ContextVar[web.BaseRequest | None] = ContextVar("http", default=None)


class WebhookOptions(NamedTuple):
    """The manager's webhook options."""

    listen: Address
    url: str | None
    cert_dir: Path | None
    client_ca: Path | None
    installs: bool
    is_taken: bool  # The manager's own webhooks are served at `listen`.
    cluster: ClusterConfig


class AdmissionWrappers:
    def __init__(
        self, operator: str, webhooks: WebhookOptions, sink: Callable[[AdmissionRecord], None]
    ) -> None:
        self._operator, self._webhooks, self._sink = operator, webhooks, sink
        self._certificates: Certificates | None = None  # None if the operator has its own server.
        self._configuring: list[asyncio.Task[Any]] = []

    async def on_webhook_server(self, serve: Wrapped, **given: Any) -> None:
        self._fill_in_settings(given["settings"], given["registry"])
        server = asyncio.ensure_future(serve(**given))
        try:
            await asyncio.shield(server)
        finally:
            # kopf cancels all its tasks at once. Serve until this replica has been deregistered.
            if self._configuring and not server.done():
                await asyncio.wait(self._configuring)
            server.cancel()
            await asyncio.wait([server])

    async def on_configuration(self, manage: Wrapped, **given: Any) -> None:
        """Replace kopf's configuration manager, which trusts one replica and clears all at exit."""
        settings, insights = given["settings"], given["insights"]
        self._fill_in_settings(settings, given["registry"])
        if not (name := settings.admission.managed):
            await manage(**given)
            return
        await insights.ready_resources.wait()
        reason = given["reason"]
        config: Any = {}  # The latest client configuration from the server.

        def entries(*, persistent_only: bool = False) -> list[Object]:
            return internals.build_webhooks(
                [each for each in _admission_handlers(given["registry"]) if each.reason == reason],
                resources=sorted(insights.webhook_resources, key=tuple),
                name_suffix=name,
                client_config=config,
                persistent_only=persistent_only,
            )

        def endpoint() -> Endpoint:
            own = self._certificates
            ca = own.ca_bundle if own else base64.b64decode(config.get("caBundle") or "")
            return Endpoint(config.get("url") or "", ca)

        api = Api(self._webhooks.cluster)
        shared = SharedConfiguration(api, KINDS[reason.value], name, endpoint)
        renewal = asyncio.create_task(shared.keep_renewing())
        self._configuring += filter(None, [asyncio.current_task()])
        try:
            async for changed in given["container"].as_changed():
                config = changed
                shared.offer(entries())
                try:
                    await shared.renew()
                except ApiError as error:
                    # The next renewal tries again, unless the API server has refused for good.
                    if error.code < 500 and error.code not in (401, 429):
                        raise
        finally:
            renewal.cancel()
            try:
                if config:
                    await shared.leave(entries(persistent_only=True))
            except (ApiError, OSError) as error:
                log.warning("Could not remove kopf's webhooks: %s", str(error) or "timed out")
            finally:
                await api.transport.close()

    def _fill_in_settings(self, settings: Any, registry: Any) -> None:
        """Supply the webhook server and configuration name, if no start-up handler has set them."""
        if settings.admission.server is None and any(_admission_handlers(registry)):
            settings.admission.server = self._serve
            if self._webhooks.installs and not settings.admission.managed:
                settings.admission.managed = kopf_configuration_name(self._operator)

    async def _serve(self, admit: Any) -> AsyncIterator[Any]:
        listen, url, cert_dir, client_ca, _, is_taken, _ = self._webhooks
        if is_taken:
            raise StartupError(
                f"`setup` serves webhooks at {listen}, so kopf's need a port of their own. Set "
                "settings.admission.server in a start-up handler."
            )
        self._certificates = certificates = certificates_for(listen, url, cert_dir, client_ca)
        server = internals.WebhookServer(
            addr=listen.host,
            port=listen.port,
            host=listen.nearby().host,
            context=certificates.context,
            cadata=certificates.ca_bundle,
        )
        renewal = asyncio.create_task(certificates.keep_fresh())
        try:
            async for config in server(admit):
                yield {**config, "url": url or config["url"]}
        finally:
            renewal.cancel()

    async def on_request(self, serve: Wrapped, admit: Any, http: web.BaseRequest) -> Any:
        _http.set(http)
        return await serve(admit, http)

    async def on_admit(self, admit: Wrapped, request: Any, **given: Any) -> Any:
        errors: list[Exception] = []
        raised.set(errors)
        current_masks.set(RunMasks())
        for name in ("object", "oldObject"):
            remember(request.get("request", {}).get(name))
        review, started_at = orjson.dumps(request), time.time()
        response = await admit(request, **given)
        try:
            self._record(review, response["response"], errors, started_at, given)
        except Exception:
            crash_log.exception("An admission was not recorded")
        return response

    def _record(
        self, review: bytes, response: Any, errors: list[Exception], started_at: float, given: Any
    ) -> None:
        handlers = [
            each
            for each in _admission_handlers(given["registry"])
            if each.id == given.get("webhook")
        ]
        try:
            kind, request = Review().parse(review)
        except ApiError:
            return  # The request did not come from an API server.
        if given.get("webhook") and not handlers:
            return  # Nothing is served at that path.
        decision, status = Decision(warnings=response.get("warnings", [])), response.get("status")
        if not response["allowed"]:
            decision.refusal = _Refusal(status["message"], code=status["code"])
        elif patch := response.get("patch"):
            decision.patch = orjson.loads(base64.b64decode(patch))
            decision.object = jsonpatch.apply_patch(request.object, decision.patch)
        took, http = time.time() - started_at, _http.get()
        path = webhook_path(given.get("webhook") or "")
        record = record_of(path, kind, request, decision, started_at, took)
        if http and is_late(http, took):
            record = unanswered(record, all(each.ignore_failures for each in handlers))
        elif any(isinstance(each, internals.PermanentError) for each in errors):
            record["denied"] = not response["allowed"]
        self._sink(record)


class _Refusal(ApiError):
    def __str__(self) -> str:
        return self.message  # It is the handler's own text, whatever the code is.


def _admission_handlers(registry: Any) -> list[Any]:
    return [h for h in internals.resource_handlers(registry) if internals.type_of(h) in ADMISSION]
