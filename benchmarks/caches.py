"""What caches cost and save: narrowing, watches at scale, and a restart. No dashboard runs."""

import asyncio
import statistics
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import runners
from benchmarks.arena import Arena, arena, in_parallel
from benchmarks.contenders.with_secrets import Secret
from benchmarks.runners import MIB, Tree
from tests.support.command import closed_port


class Running:
    def __init__(self, tree: Tree, session: aiohttp.ClientSession) -> None:
        self.tree, self._session = tree, session
        self.slowest_probe = 0.0

    async def metric(self, name: str, **labels: str) -> float:
        with suppress(aiohttp.ClientConnectionError):
            async with self._session.get("/metrics") as response:
                families = text_string_to_metric_families(await response.text())
            samples = (sample for family in families for sample in family.samples)
            return sum(
                s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
            )
        return 0

    async def until_runs(self, count: int) -> None:
        while await self.metric("controller_runtime_reconcile_total") < count:  # noqa: ASYNC110
            await asyncio.sleep(0.1)

    async def keep_probing(self) -> None:
        while True:
            began = time.monotonic()
            with suppress(aiohttp.ClientConnectionError):  # it has yet to listen
                async with self._session.get("/healthz"):
                    self.slowest_probe = max(self.slowest_probe, time.monotonic() - began)
            await asyncio.sleep(0.05)


@asynccontextmanager
async def running(field: Arena, setup: str) -> AsyncIterator[Running]:
    address = f"127.0.0.1:{closed_port()}"
    command = runners.pilothouse(
        field, f"--metrics-listen={address}", file="with_secrets.py", setup=setup, dashboard=False
    )
    with runners.launched(field, command, {}) as tree:
        async with aiohttp.ClientSession(f"http://{address}") as session:
            probing = asyncio.create_task((manager := Running(tree, session)).keep_probing())
            yield manager
            probing.cancel()


async def make_secrets(field: Arena, count: int, size: int) -> None:
    values = {"key": "x" * size}
    await in_parallel(
        range(count),
        lambda n: field.client.create(Secret.new(f"gadget-{n}", "default", stringData=values)),
    )


async def narrowing() -> None:
    async with arena(1) as field:
        await make_secrets(field, 900, 100_000)
        for setup in ("owning_none", "owning_all", "owning_by_label", "owning_metadata"):
            async with running(field, setup) as manager:
                await manager.until_runs(1)
                await manager.tree.until_idle()
                print(
                    f"900 unrelated Secrets of 100 kB, {setup}: {manager.tree.peak / MIB:.0f} MiB"
                )


async def watching(setup: str, count: int) -> None:
    async with arena(count) as field:
        await make_secrets(field, count, 100)
        async with running(field, setup) as manager:
            await field.until(lambda: len(field.converged) == count)
            took = time.monotonic() - manager.tree.launched_at
            await manager.tree.until_idle()
            print(
                f"{count:,} owners and Secrets, {setup}: converged in {took:.1f} s, with "
                f"{manager.tree.cpu():.1f} s of CPU and {manager.tree.peak / MIB:.0f} MiB; "
                f"the slowest /healthz took {manager.slowest_probe * 1000:.0f} ms"
            )


async def restarting(count: int) -> None:
    async with arena(count) as field:
        async with running(field, "with_children"):
            await field.until(lambda: len(field.converged) == count)
        async with running(field, "with_children") as manager:
            await manager.until_runs(count)
            sent = await manager.metric("rest_client_requests_total", method="PATCH")
    print(f"After a restart with {count:,} unchanged children: {sent:.0f} PATCHes")


async def editing(count: int) -> None:
    """The edits are to the objects that the first listing has last."""
    last = sorted(range(count), key=str)[-10:]
    async with arena(count) as field, running(field, "owning_none") as manager:
        await field.until(lambda: bool(field.converged))
        waits = [await field.edit_to_status(number) * 1000 for number in last]
        queued = await manager.metric("workqueue_depth")
    print(
        f"10 edits with at least {queued:,.0f} objects queued: {statistics.median(waits):.0f} ms "
        f"from edit to status, and {max(waits):.0f} ms at most"
    )


async def main() -> None:
    await narrowing()
    await watching("scanning", 1000)
    await watching("indexed", 1000)
    await watching("indexed", 10_000)
    await restarting(1000)
    await editing(5500)


if __name__ == "__main__":
    asyncio.run(main())
