"""How kopf reaches the cluster, and what it does while a part of the API is down."""

import copy
from dataclasses import replace

import kopf
import pytest

from pilothouse.kopf.registration import register
from pilothouse.testing import eventually
from tests.support.command import closed_port
from tests.support.kopf import THINGS, explained, runs_of, since_kopf
from tests.support.things import GROUP, Thing


@pytest.fixture(autouse=True)
def _quick_retries(registry, monkeypatch):
    monkeypatch.setattr("pilothouse.kopf.outages.RETRY_EVERY", 0.05)

    @kopf.on.startup()
    def configure(settings, **_):
        settings.networking.error_backoffs = []


def test_an_api_group_that_is_down_holds_up_only_its_own_kinds(cluster, client, run, proxy):
    @kopf.on.create(THINGS)
    def thing(**_):
        pass

    @kopf.on.event("configmaps")  # With no group, kopf asks about every group.
    def page(**_):
        pass

    proxy.answer(rf"GET /apis/{GROUP}/", 503)
    running = run(via=proxy.config).wait_running("configmaps")
    running.wait_detail(f"{GROUP}/v1", "things")
    client.create(Thing.new("a"))
    proxy.mend()
    runs_of(cluster, "thing")


def test_each_kind_is_listed_and_watched_once(cluster, client, run, proxy):
    types = []

    @kopf.on.event(THINGS)
    def seen(event, name, **_):
        types.append((name, copy.deepcopy(event)["type"]))

    listed = client.create(Thing.new("listed"))
    run(via=proxy.config)
    runs_of(cluster, "seen")
    client.patch(client.create(Thing.new("new")), {"spec": {"size": 1}})
    eventually(lambda: ("new", "MODIFIED") in types)
    client.delete(listed)
    eventually(lambda: ("listed", "DELETED") in types)
    assert types[0] == ("listed", None)
    assert len(proxy.seen(r"GET .*/things\?.*watch")) == 1
    assert len(proxy.seen(r"GET .*/things\?.*limit")) == 1


@since_kopf("1.45")
def test_the_selectors_in_kopfs_settings_narrow_the_watch(cluster, client, run, proxy):
    @kopf.on.startup()
    def configure(settings, **_):
        settings.watching.label_selectors[THINGS] = "tier=gold"
        settings.watching.field_selectors[THINGS] = "metadata.name!=b"
        settings.watching.shard_selectors[THINGS] = "half"  # This API server ignores it.

    @kopf.on.create(THINGS)
    def made(**_):
        pass

    for name, tier in (("a", "tin"), ("b", "gold"), ("c", "gold")):
        client.create(Thing.new(name, labels={"tier": tier}))
    running = run(via=proxy.config)
    assert [each["name"] for each in runs_of(cluster, "made")] == ["c"]
    assert "tier=gold" in explained(running, cluster, "a", "not-selected")["message"]
    assert len(proxy.seen(r"GET .*/things\?.*shardSelector=half")) == 2  # A list and a watch.


@since_kopf("1.45")
def test_a_label_selector_that_cannot_be_read_stops_the_manager(start, registry, kopf_fails):
    @kopf.on.startup()
    def configure(settings, **_):
        settings.watching.label_selectors[THINGS] = "tier in gold"

    kopf.on.create(THINGS, id="made")(lambda **_: None)
    assert "label_selectors for things" in failure_of(start, registry)


def test_a_login_to_another_cluster_stops_the_manager(start, registry, kopf_fails):
    server = f"https://127.0.0.1:{closed_port()}"
    kopf.on.login(id="other")(lambda **_: kopf.ConnectionInfo(server=server))
    kopf.on.create(THINGS, id="made")(lambda **_: None)
    assert f"The login handler other connects to {server}" in failure_of(start, registry)


def failure_of(start, registry):
    running = start(lambda manager: register(manager, registry))
    failure = eventually(lambda: running.thread.failure)
    running.cluster._threads.remove(running.thread)
    return str(failure)


def test_a_watch_that_the_api_fails_is_started_again(cluster, client, run, proxy):
    @kopf.on.create(THINGS)
    def thing(**_):
        pass

    running = run(via=proxy.config).wait_running()
    proxy.answer("GET .*/things", 503)
    before = len(proxy.seen("/things"))
    proxy.cut_watches()
    eventually(lambda: len(proxy.seen("/things")) > before + 2)
    client.create(Thing.new("a"))
    proxy.mend()
    runs_of(cluster, "thing")
    assert running.thread.failure is None


@since_kopf("1.42")
def test_kopf_goes_through_the_kubeconfigs_proxy(cluster, client, run, proxy):
    """The server's own port is closed, so only the proxy leads to the cluster."""

    @kopf.on.login()
    def login(**given):  # kopf's default, unless another client library is installed
        return kopf.login_via_client(**given)

    @kopf.on.create(THINGS)
    def thing(**_):
        return "done"

    server = f"http://127.0.0.1:{closed_port()}"
    run(via=replace(proxy.config, cluster={"server": server, "proxy-url": proxy.url}))
    client.create(Thing.new("a"))
    assert runs_of(cluster, "thing")[0]["writes"][0]["status"] == 200
