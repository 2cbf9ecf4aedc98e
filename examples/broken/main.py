"""Controllers that are broken on purpose, to show findings. Do not copy them.

Each controller reconciles only the Gremlins that have its label. It works correctly once the
Gremlin's `spec.mended` is true.
"""

import asyncio
from datetime import UTC, datetime

from pilothouse import Client, Kind, Manager, Request, generation_changed

Gremlin = Kind("broken.example.com/v1", "Gremlin")
Secret = Kind("v1", "Secret")


async def stamp(request: Request, client: Client) -> None:
    """Broken: the time differs on every run, so every write triggers another run."""
    gremlin = await client.get(Gremlin, request.name, request.namespace)
    await asyncio.sleep(0.1)  # This stands in for a real check.
    if not gremlin["spec"]["mended"]:
        await client.patch_status(gremlin, {"lastChecked": datetime.now(UTC).isoformat()})


async def paint_red(request: Request, client: Client) -> None:
    gremlin = await client.get(Gremlin, request.name, request.namespace)
    await client.patch_status(gremlin, {"color": "red"})


async def paint_blue(request: Request, client: Client) -> None:
    """Broken: `paint_red` writes another value to the same field."""
    gremlin = await client.get(Gremlin, request.name, request.namespace)
    if not gremlin["spec"]["mended"]:
        await client.patch_status(gremlin, {"color": "blue"})


async def feed(request: Request, client: Client) -> None:
    """Broken: it needs a Secret that nothing creates."""
    gremlin = await client.get(Gremlin, request.name, request.namespace)
    if not gremlin["spec"]["mended"]:
        await client.get(Secret, "gremlin-food", request.namespace)


def setup(manager: Manager) -> None:
    manager.add_controller(
        "broken-hot-loop", stamp, kind=Gremlin, labels={"fault": "hot-loop"}, plannable=True
    )
    manager.add_controller(
        "broken-failing", feed, kind=Gremlin, labels={"fault": "failing"}, plannable=True
    )
    # These two run on timers, so that their fight is slow enough to be left running.
    for side, paint, period in (("red", paint_red, 2), ("blue", paint_blue, 3)):
        manager.add_controller(
            f"broken-field-fight-{side}",
            paint,
            kind=Gremlin,
            labels={"fault": "field-fight"},
            when=generation_changed,
            period=period,
            plannable=True,
        )
    manager.allow(Secret, "get")
