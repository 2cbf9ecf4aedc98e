"""Applies documents and installs webhooks before the controllers start, and cleans up later."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import count

from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.documents import Document
from pilothouse.kube.errors import ApiError, ClusterUnreachable, UnknownKind, retry_delay
from pilothouse.kube.kind import Kind, label
from pilothouse.registry.crds import crds_of, kind_defined_by
from pilothouse.registry.manager import Manager
from pilothouse.registry.registry import Registry
from pilothouse.runtime.options import Options
from pilothouse.webhook.configurations import KINDS, configuration_name
from pilothouse.webhook.installer import Installer
from pilothouse.webhook.port import WebhookPort
from pilothouse.webhook.replicas import EXPIRES_AFTER

log = logging.getLogger("pilothouse")

_UNDO_TIMEOUT = EXPIRES_AFTER + 10  # The removal may wait for a killed replica to expire.
_CRD = "CustomResourceDefinition"
_ESTABLISH_TIMEOUT = 30


class ClusterSetup:
    def __init__(
        self,
        manager: Manager,
        options: Options,
        port: WebhookPort | None,
        enter_lifespans: Callable[[], Awaitable[None]],
    ) -> None:
        self._enter_lifespans = enter_lifespans
        self._documents = options.documents
        self._connection = Connection(options.admin or options.cluster)
        self._client = Client(self._connection, Caller("pilothouse", standalone=True))
        self._installer = None
        self._name = manager.name
        self._installs = options.install_webhooks or bool(options.webhook_url)
        if self._installs and port:
            self._installer = Installer(
                self._connection.api,
                self._client,
                manager.name,
                manager.registry.webhook_paths(),
                port.url,
                lambda: port.certificates.ca_bundle,
                list(dict.fromkeys(each.hub for each in manager.registry.planned_conversions())),
            )

    @property
    def is_trusted(self) -> bool:
        """False while the configurations that this manager installs lack its certificate."""
        return self._installer is None or self._installer.is_installed

    async def run(self) -> None:
        """Retry while the cluster is unreachable. Raise `StartupError` if it refuses."""
        failures = count(1)
        while True:
            try:
                return await self._run_once()
            except ApiError as error:
                if not isinstance(error, ClusterUnreachable) and error.code not in (401, 429, 503):
                    raise StartupError(
                        f"Cannot install the webhook configurations: {error.message}"
                    ) from None
                await asyncio.sleep(retry_delay(error, next(failures)))

    async def _run_once(self) -> None:
        # Webhooks go in between, so that the objects applied are defaulted and validated too.
        foundations, others = split_foundations(self._documents)
        if installer := self._installer:
            await installer.join()
            foundations = [replace(each, obj=installer.adapted(each.obj)) for each in foundations]
        await apply_documents(self._client, foundations)
        await self._enter_lifespans()
        if installer:
            await installer.install()
        elif self._installs:  # A killed manager with webhooks may have left its configurations.
            for kind in KINDS.values():
                await self._client.delete(kind.new(configuration_name(self._name)))
        await apply_documents(self._client, others)

    async def keep_installed(self) -> None:
        if self._installer:
            await self._installer.keep_installed()

    async def undo(self) -> None:
        try:
            if self._installer:
                async with asyncio.timeout(_UNDO_TIMEOUT):
                    await self._installer.remove()
        except (ApiError, OSError) as error:
            log.warning(
                "Could not remove the webhook configurations: %s", str(error) or "timed out"
            )
        finally:
            await self._client.close()


def with_crds(registry: Registry, documents: Sequence[Document]) -> list[Document]:
    """Return the documents, with the CRDs of the operator's classes that they lack."""
    given = {kind_defined_by(each.obj) for each in documents if each.obj["kind"] == _CRD}
    made = (crd for crd in crds_of(registry) if kind_defined_by(crd) not in given)
    return [*(Document(crd, "made from its class") for crd in made), *documents]


def split_foundations(documents: Sequence[Document]) -> tuple[list[Document], list[Document]]:
    """Split the documents into CRDs and namespaces, which other objects need, and the rest."""
    foundations = [each for each in documents if each.obj["kind"] in (_CRD, "Namespace")]
    return foundations, [each for each in documents if each not in foundations]


async def apply_documents(client: Client, documents: Sequence[Document]) -> None:
    """Apply the documents, and wait until the kinds that they define are served."""
    for document in documents:
        try:
            await client.apply(document.obj)
        except ClusterUnreachable:
            raise
        except (ApiError, ValueError) as error:
            # The message keeps the values, because it goes to the person who wrote them.
            cause = error.message if isinstance(error, ApiError) else error
            raise StartupError(
                f"Cannot apply {label(document.obj)} ({document.source}): {cause}"
            ) from None
    await wait_until_served(client, documents)


async def wait_until_served(client: Client, documents: Sequence[Document]) -> None:
    for document in documents:
        if document.obj["kind"] == _CRD:
            await _wait_for_crd(client, document)


async def _wait_for_crd(client: Client, document: Document) -> None:
    spec = document.obj["spec"]
    deadline = time.monotonic() + _ESTABLISH_TIMEOUT
    served = [version for version in spec["versions"] if version["served"]]
    # Listing any other version waits on a conversion, which may be what is broken.
    for version in (each["name"] for each in [v for v in served if v["storage"]] or served):
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["kind"])
        while True:
            try:
                await client.list(kind, labels="pilothouse-probe")
                break
            except ApiError as error:
                if not isinstance(error, UnknownKind) and error.code not in (404, 429):
                    break  # The kind is served, though we may not be allowed to list it.
                if time.monotonic() > deadline:
                    raise StartupError(
                        f"The cluster took {label(document.obj)} ({document.source}) but does not "
                        f"serve {kind}. `kubectl describe` on it says why."
                    ) from None
                await asyncio.sleep(0.02)
