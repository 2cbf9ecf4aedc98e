"""Applying manifests to the cluster, in an order that works."""

import asyncio
import time
from collections.abc import Sequence

from pilothouse.client.client import Client
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.documents import Document
from pilothouse.kube.errors import ApiError, ClusterUnreachable, UnknownKind
from pilothouse.kube.kind import Kind, label

_CRD = "CustomResourceDefinition"
_ESTABLISH_TIMEOUT = 30


def split_foundations(documents: Sequence[Document]) -> tuple[list[Document], list[Document]]:
    """CRDs and namespaces, which other objects need; and the rest."""
    foundations = [each for each in documents if each.obj["kind"] in (_CRD, "Namespace")]
    return foundations, [each for each in documents if each not in foundations]


async def apply_documents(client: Client, documents: Sequence[Document]) -> None:
    """Returns once the kinds that they define are served."""
    for document in documents:
        try:
            await client.apply(document.obj)
        except ClusterUnreachable:
            raise
        except (ApiError, ValueError) as error:
            # The whole message, values and all: it goes to the person who wrote them.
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
    for version in (version["name"] for version in spec["versions"] if version["served"]):
        kind = Kind(f"{spec['group']}/{version}", spec["names"]["kind"])
        while True:
            try:
                await client.list(kind, labels="pilothouse-probe")
                break
            except ApiError as error:
                if not isinstance(error, UnknownKind) and error.code not in (404, 429):
                    break  # served, though perhaps not to us
                if time.monotonic() > deadline:
                    raise StartupError(
                        f"The cluster took {label(document.obj)} ({document.source}) but does not "
                        f"serve {kind}. `kubectl describe` on it says why."
                    ) from None
                await asyncio.sleep(0.02)
