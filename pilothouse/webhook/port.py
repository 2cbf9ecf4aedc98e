"""A manager's webhook port: its socket, its certificate and its server."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from pilothouse.client.client import Client
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.records import Sink
from pilothouse.runtime.options import Options
from pilothouse.webhook.server import WebhookServer


class WebhookPort:
    def __init__(
        self, paths: Sequence[WebhookPath], options: Options, client: Client, sink: Sink
    ) -> None:
        # Not at the top: cryptography takes 10 MiB, which an operator with no webhooks can spare.
        from pilothouse.webhook.certificates import Certificates

        listen = options.webhook_listen
        self._host = "127.0.0.1" if listen.host in ("0.0.0.0", "::") else listen.host
        self._options = options
        hosts = ["127.0.0.1", "localhost", self._host]
        if options.webhook_url:
            hosts.append(_host_of(options.webhook_url))
        self.certificates = Certificates(options.cert_dir, options.client_ca, dict.fromkeys(hosts))
        self.server = WebhookServer(paths, client, sink)
        self.url = ""

    async def start(self) -> None:
        listener = self._options.webhook_listen.listen("--webhook-listen")
        address = Address(self._host, listener.getsockname()[1])
        self.url = self._options.webhook_url or f"https://{address}"
        await self.server.start(listener, self.certificates.context)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme == "https" and parts.hostname and not parts.query and parts.port != 0:
            return parts.hostname.encode("idna").decode()
    except ValueError:
        pass
    raise StartupError(f"--webhook-url must be like https://host:9443, not {url!r}.")
