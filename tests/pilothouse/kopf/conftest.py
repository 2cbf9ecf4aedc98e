import asyncio

import kopf
import pytest
from kopf._cogs.aiokits import aiotasks

from pilothouse.kopf import internals
from pilothouse.kopf.registration import register
from pilothouse.testing import eventually
from tests.support.manager_fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    """The decorators in a test register here. KUBECONFIG is put back afterwards."""
    monkeypatch.setenv("KUBECONFIG", "none")
    # As at a module's top level, with no `test_x.<locals>.` in front.
    monkeypatch.setattr("kopf._core.intents.registries.get_callable_id", lambda fn: fn.__name__)
    earlier = kopf.get_default_registry()
    kopf.set_default_registry(own := internals.new_registry())
    yield own
    kopf.set_default_registry(earlier)


@pytest.fixture(autouse=True)
def _quick_exit(monkeypatch, registry):
    """When kopf stops, it waits 2 s for idle workers and 5 s for leftover tasks."""
    wait = aiotasks.wait

    def wait_briefly(tasks, *, timeout=None, **given):
        return wait(tasks, timeout=0.1 if timeout == 5 else timeout, **given)

    monkeypatch.setattr(aiotasks, "wait", wait_briefly)

    @kopf.on.startup(registry=registry)
    async def exit_quickly(settings, **_):
        (getattr(settings, "queueing", None) or settings.batching).exit_timeout = 0.1


@pytest.fixture
def no_batching(registry):
    """Before version 1.42, kopf handles an object only once it has had no event for 0.1 s."""

    @kopf.on.startup(registry=registry)
    async def handle_at_once(settings, **_):
        if not hasattr(settings, "queueing"):
            settings.batching.batch_window = 0.001


@pytest.fixture
def kopf_fails(registry):
    """A kopf that fails leaves tasks and connections behind, which asyncio reports much later."""

    @kopf.on.startup(registry=registry)
    async def ignore_leftovers(**_):
        asyncio.get_running_loop().set_exception_handler(lambda loop, context: None)


@pytest.fixture
def run(start, registry):
    def run(**options):
        running = start(lambda manager: register(manager, registry), **options)
        eventually(lambda: not running.thread.snapshot()["registry_pending"])
        return running

    return run
