"""A watch recovers from whatever the network and the API server do to it."""

import asyncio
import threading
import time
from contextlib import contextmanager

import pytest

from pilothouse import Kind, NotFound, Request, Watch
from pilothouse.cache.reflector import Reflector, WatchState, WatchTimings
from pilothouse.cache.scope import Scope
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.testing import eventually
from tests.support.fault_proxy import status
from tests.support.findings import raised, resolved
from tests.support.things import (
    CRD,
    Account,
    ConfigMap,
    Secret,
    Thing,
    crd,
    do_nothing,
    outcomes,
    trigger_types,
)

LIST = r"GET .*/things\?limit"


def things(manager):
    manager.add_controller("thing", do_nothing, kind=Thing, owns=[ConfigMap])


@pytest.fixture
def running(start, proxy):
    return start(things, via=proxy.config).wait_running()


def cut_off(proxy, running):
    proxy.answer(r"GET .*/(things|configmaps)\?", 503)
    proxy.cut_watches()
    eventually(lambda: {w["state"] for w in running.thread.snapshot()["watches"]} == {"failing"})


def expect_a_run_for_a_new_thing(cluster):
    cluster.client.create(Thing.new("later"))
    eventually(lambda: outcomes(cluster, "later"))


def test_a_silent_watch_is_resumed_without_a_new_list(cluster, start, proxy):
    start(things, via=proxy.config, watch_timings=WatchTimings(silence=2)).wait_running()
    proxy.stall_watches()

    expect_a_run_for_a_new_thing(cluster)
    assert len(proxy.seen(LIST)) == 1


class SkippingLoop(asyncio.SelectorEventLoop):
    """An event loop whose clock a test can move forward."""

    skipped = 0

    def time(self):
        return super().time() + self.skipped


@contextmanager
def reflector_on(loop, config, changes):
    """Watch Things with the default timings, on a thread that runs `loop`."""

    async def watch():
        task = asyncio.create_task(reflector.run())
        await done.wait()
        task.cancel()
        await reflector.api.transport.close()

    reflector = Reflector(
        Api(config), Thing, "", Scope(), {}, WatchTimings(), changes.append, lambda: None
    )
    done = asyncio.Event()
    thread = threading.Thread(target=loop.run_until_complete, args=[watch()])
    thread.start()
    try:
        yield reflector
    finally:
        loop.call_soon_threadsafe(done.set)
        thread.join()
        loop.close()


def test_a_silent_watch_is_resumed_within_90_seconds(client, proxy):
    loop, changes = SkippingLoop(), []
    with reflector_on(loop, proxy.config, changes) as reflector:
        eventually(lambda: reflector.state is WatchState.WATCHING)
        proxy.stall_watches()
        uid = client.create(Thing.new("later"))["metadata"]["uid"]

        loop.call_soon_threadsafe(setattr, loop, "skipped", 75)

        eventually(lambda: uid in [change.entry.uid for change in changes], timeout=15)
    assert len(proxy.seen(LIST)) == 1


def test_a_quiet_watch_is_not_taken_for_a_dead_one(start, proxy, caplog):
    running = start(
        things, via=proxy.config, watch_timings=WatchTimings(silence=2.3)
    ).wait_running()
    eventually(lambda: len(proxy.seen(r"things.*watch=true")) >= 3)

    assert running.thread.call(lambda r: r.connection.api.transport.requests["<error>", "GET"]) == 0
    assert "Cannot watch" not in caplog.text


def test_a_cut_watch_resumes(cluster, proxy, running):
    proxy.cut_watches()
    expect_a_run_for_a_new_thing(cluster)


@pytest.mark.parametrize("code", [403, 500])
@pytest.mark.parametrize("body", [None, "<html>not JSON</html>"])
def test_a_refused_watch_shows_and_is_tried_until_it_works(cluster, proxy, running, code, body):
    proxy.answer(r"things.*watch=true", code, body)
    proxy.cut_watches()
    assert running.wait_detail("Cannot watch Thing")["state"] == "waiting"
    eventually(lambda: len(proxy.seen(r"things.*watch=true")) >= 3)

    proxy.mend()
    expect_a_run_for_a_new_thing(cluster)
    assert running.controller()["state"] == "running"


@pytest.mark.parametrize("when", ["first watch", "later watch", "inside the stream"])
def test_a_throttled_watch_halts_nothing_and_the_cache_answers(cluster, client, start, proxy, when):
    counts = []

    async def reconcile(request, client):
        counts.append(len(await client.list(Thing, request.namespace)))

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing)

    client.create(Thing.new("a"))
    if when == "first watch":
        proxy.answer(r"things.*watch=true", 429, "<html>not JSON</html>")
    running = start(setup, via=proxy.config)
    eventually(lambda: counts)
    if when != "first watch":
        proxy.answer(r"things.*watch=true", 429)
    if when == "later watch":
        proxy.cut_watches()
    elif when == "inside the stream":
        proxy.send_error_event(429, "TooManyRequests")

    raised(running, "watch-failing", "cannot watch Thing")
    assert running.controller()["state"] == "running"
    running.thread.reconcile_now("thing")
    eventually(lambda: counts == [1, 1])
    proxy.mend()
    expect_a_run_for_a_new_thing(cluster)
    resolved(running, "watch-failing")
    assert len(proxy.seen(LIST)) == 1


def test_a_mapper_that_reads_a_kind_which_has_not_listed_loses_no_run(
    cluster, client, start, proxy
):
    def named_in_secrets(config_map, cache):
        return [Request(each["metadata"]["name"], cluster.namespace) for each in cache.list(Secret)]

    def setup(manager):
        watches = [Watch(ConfigMap, named_in_secrets)]
        manager.add_controller("thing", do_nothing, kind=Thing, watches=watches)
        manager.add_controller("secret", do_nothing, kind=Secret)

    client.create(Secret.new("a"))
    client.create(Thing.new("a"))
    proxy.answer(r"GET .*/secrets\?", 403)
    start(setup, via=proxy.config)
    eventually(lambda: outcomes(cluster))

    client.create(ConfigMap.new("changed"))
    eventually(lambda: outcomes(cluster) == ["success"] * 2, timeout=10)


def test_retry_after_is_honoured(proxy, running):
    proxy.answer(r"things.*watch=true", 429, headers={"Retry-After": "1"})
    began = time.monotonic()
    proxy.cut_watches()
    eventually(lambda: len(proxy.seen(r"things.*watch=true")) >= 3)
    assert time.monotonic() - began >= 1


def test_a_throttled_request_is_sent_again(cluster, start, proxy):
    async def reconcile(request, client):
        await client.create(ConfigMap.new("child", request.namespace))

    proxy.answer("POST .*configmaps", 429, headers={"Retry-After": "0"}, times=2)
    cluster.client.create(Thing.new("a"))
    start(lambda m: m.add_controller("thing", reconcile, kind=Thing), via=proxy.config)

    assert eventually(lambda: outcomes(cluster)) == ["success"]
    assert len(proxy.seen("POST .*configmaps")) == 3


@pytest.mark.parametrize("how", ["as HTTP 410", "inside the stream", "as a version too large"])
def test_an_expired_version_leads_to_a_new_list(cluster, proxy, running, how):
    if how == "as HTTP 410":
        proxy.answer(r"things.*watch=true", 410, status(410, "Expired"), times=1)
        proxy.cut_watches()
    elif how == "inside the stream":
        proxy.send_error_event(410, "Expired")
    else:
        proxy.send_error_event(504, "Timeout", "Too large resource version")

    eventually(lambda: len(proxy.seen(LIST)) == 2)
    expect_a_run_for_a_new_thing(cluster)


def test_a_new_list_reports_only_what_changed_meanwhile(cluster, client, proxy, running):
    parent = client.create(Thing.new("parent"))
    child = client.create(ConfigMap.new("child"), owner=parent)
    client.create(Thing.new("untouched"))
    cluster.settle()
    cluster.reconciles.clear()

    cut_off(proxy, running)
    client.delete(child)
    proxy.mend()
    cluster.settle()

    (run,) = cluster.reconciles
    assert run["name"] == "parent"
    assert [(t["type"], t["kind"], t["name"]) for t in run["triggers"]] == [
        ("deleted", "ConfigMap", "child")
    ]


def test_an_object_replaced_during_a_gap_is_a_deletion_and_a_creation(
    cluster, client, proxy, running
):
    old = client.create(Thing.new("a"))
    cluster.settle()

    cut_off(proxy, running)
    client.delete(old)
    new = client.create(Thing.new("a"))
    proxy.mend()
    cluster.settle()

    first, second = cluster.reconciles
    assert (first["uid"], second["uid"]) == (old["metadata"]["uid"], new["metadata"]["uid"])
    assert trigger_types(second) == ["deleted", "created"]


def test_a_watch_ahead_of_a_restored_server_is_mended_by_the_regular_list(cluster, start, proxy):
    future = {"kind": "ThingList", "metadata": {"resourceVersion": "999999999"}, "items": []}
    proxy.answer(LIST, 200, future, times=1)
    timings = WatchTimings(silence=2, relist_every=0.5)
    start(things, via=proxy.config, watch_timings=timings)
    eventually(lambda: proxy.seen("resourceVersion=999999999"))

    expect_a_run_for_a_new_thing(cluster)


def test_a_list_whose_paging_expires_is_taken_whole(cluster, client, start, proxy, monkeypatch):
    monkeypatch.setattr("pilothouse.kube.api.PAGE_SIZE", 2)
    for number in range(5):
        client.create(Thing.new(f"thing-{number}"))
        client.create(ConfigMap.new(f"map-{number}"))
    proxy.answer(r"things.*continue=", 410, status(410, "Expired"))

    running = start(things, via=proxy.config).wait_running()

    assert [watch["objects"] for watch in running.thread.snapshot()["watches"]] == [5, 5]
    assert len(proxy.seen("configmaps.*continue=")) == 2


def test_a_large_object_in_odd_chunks_arrives_whole(cluster, client, start, proxy):
    sizes = []

    async def reconcile(request, client):
        sizes.append(
            len((await client.get(ConfigMap, request.name, request.namespace))["data"]["a"])
        )

    proxy.chunk_size = 4099
    start(
        lambda m: m.add_controller("map", reconcile, kind=ConfigMap), via=proxy.config
    ).wait_running()
    client.create(ConfigMap.new("large", data={"a": "é" * 520_000}))

    assert eventually(lambda: sizes) == [520_000]


def test_an_object_that_generated_models_refuse_is_cached(cluster, client):
    Pod = Kind("v1", "Pod")
    volumes = [{"name": "empty", "projected": {"sources": None}}]
    client.create(
        Pod.new("odd", spec={"containers": [{"name": "a", "image": "a"}], "volumes": volumes})
    )

    cluster.run(lambda manager: manager.add_controller("pod", do_nothing, kind=Pod))
    cluster.settle()
    assert outcomes(cluster) == ["success"]


@pytest.mark.parametrize("depth", [300, 1200])
def test_an_absurdly_nested_object_harms_no_other_and_is_not_written_back(cluster, client, depth):
    async def reconcile(request, client):
        await client.update(await client.get(Thing, request.name, request.namespace))

    def create_deep(name):
        nested = '{"a":' * depth + "1" + "}" * depth
        head = f'"apiVersion":"{Thing.api_version}","kind":"Thing","metadata":{{"name":"{name}"}}'
        created = cluster.kubectl("create", "-f", "-", stdin=f'{{{head},"spec":[{nested}]}}')
        assert created.returncode == 0, created.stderr

    create_deep("listed")
    client.create(Thing.new("plain"))
    cluster.run(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    create_deep("watched")

    errors = eventually(
        lambda: len(by_name := {r["name"]: r["error"] for r in cluster.reconciles}) == 3 and by_name
    )
    assert errors["plain"] == ""
    assert "nested over 200 levels" in errors["listed"]
    assert "nested over 200 levels" in errors["watched"]


def test_a_missing_permission_holds_one_controller_names_it_and_clears(cluster, client, start):
    def setup(manager):
        manager.add_controller("thing", do_nothing, kind=Thing)
        manager.add_controller("secret", do_nothing, kind=Secret)

    account = Account(cluster)
    account.grant("things", "list", "watch")
    account.grant("secrets", "get", group="")
    client.create(Secret.new("key"))
    running = start(setup, via=account.config)

    running.wait_detail('cannot list resource "secrets"', "secret")
    expect_a_run_for_a_new_thing(cluster)
    account.grant("secrets", "list", group="")
    running.wait_detail('cannot watch resource "secrets"', "secret")
    account.grant("secrets", "watch", group="")
    eventually(lambda: outcomes(cluster, "key"))


def test_a_read_without_permission_fails_at_once_and_names_it(cluster, client, start):
    async def reconcile(request, client):
        await client.list(Secret, request.namespace)

    account = Account(cluster)
    account.grant("things", "list", "watch")
    client.create(Thing.new("a"))
    start(
        lambda manager: manager.add_controller("thing", reconcile, kind=Thing), via=account.config
    )

    run = eventually(lambda: cluster.reconciles)[0]
    assert run["error"].startswith("Forbidden: ")
    assert 'cannot list resource "secrets"' in run["error"]


def test_a_missing_crd_holds_one_controller_through_install_removal_and_reinstall(
    cluster, client, start
):
    Late = Kind(f"{cluster.namespace}.example.com/v1", "Late")

    def setup(manager):
        manager.add_controller("thing", do_nothing, kind=Thing)
        manager.add_controller("late", do_nothing, kind=Late)

    def is_removed():
        try:
            client.get(CRD, definition["metadata"]["name"])
        except NotFound:
            return True

    running = start(setup)
    running.wait_detail("does not serve Late", "late")
    expect_a_run_for_a_new_thing(cluster)

    definition = client.create(crd(Late))
    running.wait_running("late")
    client.delete(definition)
    eventually(is_removed)
    running.wait_detail("does not serve Late", "late")
    assert running.controller("thing")["state"] == "running"

    definition = client.create(crd(Late))
    running.wait_running("late")
    client.create(Late.new("at-last"))
    eventually(lambda: outcomes(cluster, "at-last"))
    client.delete(definition)


def test_only_the_groups_in_use_are_discovered(cluster, start, proxy):
    proxy.answer(r"GET /apis(/metrics.*)?$", 503)
    start(things, via=proxy.config).wait_running()

    discovered = set(proxy.seen(r"GET /apis?(/[^/?]+){0,2}$"))
    discovered.discard("GET /apis/admissionregistration.k8s.io/v1")  # for webhook drift
    assert discovered == {"GET /api/v1", f"GET /apis/{Thing.api_version}"}


def test_an_unreachable_cluster_is_reported(start):
    closed = ClusterConfig({"server": "https://127.0.0.1:1"}, {})
    running = start(things, via=closed)

    running.wait_detail("Cannot reach https://127.0.0.1:1: connection refused")
    assert running.thread.snapshot()["cluster"]["reachable"] is False
