"""A bare loop of list, watch and patch, with no retries or cache: the API server is the limit."""

import asyncio
import base64
import json
import os
import ssl
from typing import Any

import aiohttp
import uvloop

GADGETS = "/apis/bench.example.com/v1/namespaces/default/gadgets"


async def main(config: Any) -> None:
    cluster = config["clusters"][0]["cluster"]
    authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
    queue: asyncio.Queue[Any] = asyncio.Queue()
    async with aiohttp.ClientSession(
        cluster["server"],
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=authority)),
        headers={"Authorization": f"Bearer {config['users'][0]['user']['token']}"},
        timeout=aiohttp.ClientTimeout(),
    ) as session:
        version = await list_all(session, queue)
        workers = (work(session, queue) for _ in range(16))
        await asyncio.gather(watch(session, queue, version), *workers)


def consider(gadget: Any, queue: asyncio.Queue[Any]) -> None:
    status = {
        "observedGeneration": gadget["metadata"]["generation"],
        "total": sum(gadget["spec"]["parts"].values()),
    }
    if gadget.get("status") != status:
        queue.put_nowait((gadget["metadata"]["name"], status))


async def list_all(session: aiohttp.ClientSession, queue: asyncio.Queue[Any]) -> str:
    token = ""
    while True:
        async with session.get(GADGETS, params={"limit": 500, "continue": token}) as response:
            listing = await response.json()
        for gadget in listing.pop("items"):
            consider(gadget, queue)
        if not (token := listing["metadata"].get("continue")):
            return str(listing["metadata"]["resourceVersion"])


async def watch(session: aiohttp.ClientSession, queue: asyncio.Queue[Any], version: str) -> None:
    params = {"watch": "true", "resourceVersion": version}
    async with session.get(GADGETS, params=params) as response:
        async for line in response.content:
            consider(json.loads(line)["object"], queue)


async def work(session: aiohttp.ClientSession, queue: asyncio.Queue[Any]) -> None:
    while True:
        name, status = await queue.get()
        async with session.patch(
            f"{GADGETS}/{name}/status",
            json={"status": status},
            headers={"Content-Type": "application/merge-patch+json"},
        ) as response:
            await response.read()


if __name__ == "__main__":
    uvloop.run(main(json.loads(os.environ["CLUSTER"])))
