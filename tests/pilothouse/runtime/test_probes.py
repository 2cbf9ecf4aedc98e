"""The manager's own /healthz, /readyz and /metrics."""

import threading
import urllib.error
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from pilothouse import ApiError, Denied, Kind, Requeue, TerminalError
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.testing import eventually
from tests.support.things import Thing, do_nothing

LISTEN = {"metrics_listen": Address("127.0.0.1", 0)}


def fetcher(running):
    port = running.thread.call(lambda runtime: runtime.metrics_port)

    def fetch(path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=30) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    return fetch


def test_probes_need_no_worker_and_no_synced_cache_and_readiness_ends_with_shutdown(
    client, start, gate
):
    def setup(manager):
        manager.add_controller(
            "busy", lambda request, client: gate.wait() and None, kind=Thing, workers=1
        )
        manager.add_controller("no-crd", do_nothing, kind=Kind("absent.example.com/v1", "Absent"))

    client.create(Thing.new("a"))
    running = start(setup, **LISTEN)
    fetch = fetcher(running)
    eventually(lambda: running.controller("busy")["running"])
    assert fetch("/healthz") == fetch("/readyz") == (200, "ok")
    assert fetch("/healthz?verbose") == (200, "[+]ping ok\nhealthz check passed\n")
    assert fetch("/readyz/nonsense")[0] == fetch("/")[0] == 404

    stopping = threading.Thread(target=running.stop)
    stopping.start()
    eventually(lambda: fetch("/readyz")[0] == 500)
    assert fetch("/healthz") == fetch("/readyz?exclude=shutdown") == (200, "ok")
    gate.set()
    stopping.join()


def test_metrics_have_controller_runtimes_names_and_true_counts(cluster, client, start):
    async def reconcile(request, client):
        if request.name == "terminal":
            raise TerminalError("no")
        return Requeue(after=600) if request.name == "later" else None

    async def validate(request, client):
        if request.name == "refused":
            raise Denied("no")

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing, workers=7)
        manager.add_validator(Thing, validate, path="/check")

    running = start(setup, leader_elect=True, **LISTEN).wait_running()
    for name in ("fine", "later", "terminal"):
        client.create(Thing.new(name))
    with pytest.raises(ApiError):
        client.create(Thing.new("refused"))
    cluster.settle(allow_failures=True)

    families = text_string_to_metric_families(fetcher(running)("/metrics")[1])
    values = {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
    }
    expected = {
        ("controller_runtime_reconcile_total", "thing", "success"): 1,
        ("controller_runtime_reconcile_total", "thing", "requeue_after"): 1,
        ("controller_runtime_reconcile_total", "thing", "requeue"): 0,
        ("controller_runtime_reconcile_total", "thing", "error"): 1,
        ("controller_runtime_reconcile_errors_total", "thing"): 1,
        ("controller_runtime_terminal_reconcile_errors_total", "thing"): 1,
        ("controller_runtime_reconcile_time_seconds_count", "thing"): 3,
        ("controller_runtime_max_concurrent_reconciles", "thing"): 7,
        ("controller_runtime_active_workers", "thing"): 0,
        ("workqueue_depth", "thing", "thing", ""): 0,
        ("workqueue_adds_total", "thing", "thing"): 3,
        ("workqueue_retries_total", "thing", "thing"): 1,
        ("controller_runtime_webhook_requests_total", "200", "/check"): 4,
        ("pilothouse_admissions_total", "403", "/check"): 1,
        ("leader_election_master_status", "operator"): 1,
        ("pilothouse_findings", "failing", "thing", "error"): 1,
    }
    assert {key: values.get(key) for key in expected} == expected


def test_a_port_in_use_is_a_clear_error(start):
    with Address("127.0.0.1", 0).listen("") as taken:
        address = Address(*taken.getsockname())
        with pytest.raises(
            StartupError, match=f"{address}: address already in use.*--metrics-listen"
        ):
            start(lambda manager: None, metrics_listen=address)
