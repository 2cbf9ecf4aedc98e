"""Binds the webhook server to its address, with its certificate."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pilothouse.inputs.address import Address, split_url
from pilothouse.inputs.errors import StartupError
from pilothouse.webhook.server import WebhookServer

if TYPE_CHECKING:
    from pilothouse.webhook.certificates import Certificates


class WebhookPort:
    def __init__(
        self,
        server: WebhookServer,
        listen: Address,
        public_url: str | None,
        cert_dir: Path | None,
        client_ca: Path | None,
    ) -> None:
        self._host = listen.nearby().host
        self._listen, self._public_url = listen, public_url
        self.certificates = certificates_for(listen, public_url, cert_dir, client_ca)
        self.server = server
        self.url = ""

    async def start(self) -> None:
        listener = self._listen.listen("--webhook-listen")
        address = Address(self._host, listener.getsockname()[1])
        self.url = self._public_url or f"https://{address}"
        await self.server.start(listener, self.certificates.context)


def certificates_for(
    listen: Address, public_url: str | None, cert_dir: Path | None, client_ca: Path | None
) -> "Certificates":
    # Imported here, so that an operator without webhooks saves cryptography's 10 MiB.
    from pilothouse.webhook.certificates import Certificates

    hosts = ["127.0.0.1", "localhost", listen.nearby().host]
    if public_url:
        hosts.append(_host_of(public_url))
    return Certificates(cert_dir, client_ca, dict.fromkeys(hosts))


def _host_of(url: str) -> str:
    if (parts := split_url(url, "https")) and not parts.query:
        with suppress(UnicodeError):
            return str(parts.hostname).encode("idna").decode()
    raise StartupError(f"--webhook-url must be like https://host:9443, not {url!r}.")
