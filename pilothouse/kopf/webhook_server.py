"""Serves kopf's webhooks with the manager's options, if the operator has no server of its own."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from aiohttp import web

from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.admission_records import Admit
from pilothouse.kopf.internals import BadRequest
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Object
from pilothouse.webhook.port import certificates_for
from pilothouse.webhook.review import MAX_BYTES


class WebhookOptions(NamedTuple):
    """The manager's webhook options."""

    listen: Address
    url: str | None
    cert_dir: Path | None
    client_ca: Path | None
    installs: bool
    is_taken: bool  # The manager's own webhooks are served at `listen`.
    cluster: ClusterConfig


class DefaultServer:
    """A webhook server with the interface that `settings.admission.server` expects."""

    def __init__(self, options: WebhookOptions) -> None:
        if options.is_taken:
            raise StartupError(
                f"`setup` serves webhooks at {options.listen}, so kopf's need a port of their own. "
                "Set settings.admission.server in a start-up handler."
            )
        self._listen, self._url = options.listen, options.url
        self.certificates = certificates_for(
            options.listen, options.url, options.cert_dir, options.client_ca
        )

    async def __call__(self, admit: Admit) -> AsyncIterator[Object]:
        listener = self._listen.listen("--webhook-listen")
        address = Address(self._listen.nearby().host, listener.getsockname()[1])
        server = web.Server(partial(_answer, admit), access_log=None)
        # A handler that hangs delays the clean-up handlers by twice this time.
        runner = web.ServerRunner(server, shutdown_timeout=2)
        await runner.setup()
        try:
            await web.SockSite(runner, listener, ssl_context=self.certificates.context).start()
            yield {"url": self._url or f"https://{address}"}
            await self.certificates.keep_fresh()
            await asyncio.Event().wait()  # A self-signed certificate needs no refreshing.
        finally:
            await runner.cleanup()


async def _answer(admit: Admit, http: web.BaseRequest) -> web.Response:
    peer = http.transport.get_extra_info("peercert") if http.transport else None
    try:
        review = json.loads(await http.clone(client_max_size=MAX_BYTES).read())
    except ValueError as error:
        return web.Response(status=400, text=f"The body is not JSON: {error}\n")
    if not (isinstance(review, dict) and isinstance(review.get("request"), dict)):
        return web.Response(status=400, text="The body is not an AdmissionReview.\n")
    try:
        handler_id, headers = http.path.removeprefix("/"), dict(http.headers)
        return web.json_response(
            await admit(review, webhook=handler_id, sslpeer=peer, headers=headers)
        )
    except BadRequest as error:
        return web.Response(status=400, text=f"{error}\n")
