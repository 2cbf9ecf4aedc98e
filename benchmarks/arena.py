"""A fresh API server full of Gadgets, and a watch that tells when their statuses are right."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.contenders.with_pilothouse import Gadget
from pilothouse import Client, Kind, Object
from pilothouse.client.connection import Caller, Connection
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import Document
from pilothouse.kube.selectors import Selector
from pilothouse.local.control_plane import ControlPlane
from pilothouse.runtime.setup import apply_documents

PATIENCE = 1800

_SCHEMA = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
_VERSION = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
_CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition").new(
    "gadgets.bench.example.com",
    spec={
        "group": Gadget.group,
        "scope": "Namespaced",
        "names": {"kind": "Gadget", "plural": "gadgets"},
        "versions": [{**_VERSION, "schema": _SCHEMA}],
    },
)


def gadget(number: int) -> Object:
    parts = {f"part-{part}": number + part for part in range(20)}
    return Gadget.new(f"gadget-{number}", "default", spec={"parts": parts})


async def in_parallel(numbers: Iterable[int], work: Callable[[int], Awaitable[object]]) -> None:
    remaining = iter(numbers)

    async def worker() -> None:
        for number in remaining:
            await work(number)

    await asyncio.gather(*(worker() for _ in range(16)))


class Arena:
    def __init__(self, folder: Path, kubeconfig: Path) -> None:
        self.folder = folder
        self.kubeconfig = kubeconfig
        self.connection = Connection(ClusterConfig.load(kubeconfig))
        self.client = Client(self.connection, Caller("bench", standalone=True))
        self.converged: dict[str, int] = {}  # the generation that each status is right for
        self._changed = asyncio.Event()

    async def create(self, numbers: Iterable[int]) -> None:
        await in_parallel(numbers, lambda number: self.client.create(gadget(number)))

    async def until(self, condition: Callable[[], bool]) -> None:
        async with asyncio.timeout(PATIENCE):
            while not condition():
                self._changed.clear()
                await self._changed.wait()

    async def edit_to_status(self, number: int) -> float:
        """Seconds from sending an edit until the watch shows the status that answers it."""
        began = time.monotonic()
        edited = await self.client.patch(gadget(number), {"spec": {"parts": {"extra": 1}}})
        name, generation = edited["metadata"]["name"], edited["metadata"]["generation"]
        await self.until(lambda: self.converged.get(name) == generation)
        return time.monotonic() - began

    async def observe(self, version: str) -> None:
        api = self.connection.api
        path = (await api.discovery.resolve(Gadget)).path("default")
        while True:
            params = {"watch": "true", "resourceVersion": version}
            async with api.transport.watch(path, params, silence=PATIENCE) as events:
                async for event in events:
                    version = event["object"]["metadata"]["resourceVersion"]
                    self._note(event["object"], gone=event["type"] == "DELETED")

    def _note(self, obj: Object, *, gone: bool) -> None:
        name, generation = obj["metadata"]["name"], obj["metadata"]["generation"]
        status = obj.get("status", {})
        right = generation, sum(obj["spec"]["parts"].values())
        if not gone and (status.get("observedGeneration"), status.get("total")) == right:
            self.converged[name] = generation
        else:
            self.converged.pop(name, None)
        self._changed.set()


@asynccontextmanager
async def arena(objects: int) -> AsyncIterator[Arena]:
    with (
        tempfile.TemporaryDirectory(prefix="pilothouse-bench-") as folder,
        ControlPlane(Path(folder) / "cluster") as plane,
    ):
        plane.controller_manager.stop(grace=0)  # it would share the cores, to no purpose
        made = Arena(Path(folder), plane.kubeconfig)
        async with made.client, asyncio.TaskGroup() as tasks:
            await apply_documents(made.client, [Document(_CRD, "the benchmark")])
            await made.create(range(objects))
            api = made.connection.api
            pages = api.pages(await api.discovery.resolve(Gadget), "default", Selector())
            _, version = await anext(pages)
            observer = tasks.create_task(made.observe(version))
            yield made
            observer.cancel()
