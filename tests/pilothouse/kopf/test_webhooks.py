"""kopf's webhooks, as a real API server calls them."""

import base64
import concurrent.futures
import contextlib
import queue

import kopf
import pytest

from pilothouse import NotFound
from pilothouse.testing import eventually
from pilothouse.webhook.configurations import KINDS
from pilothouse.webhook.issuing import self_signed
from tests.support.kopf import STRICTS, THINGS
from tests.support.replicas import answer_to_a_write, quick_renewals  # noqa: F401
from tests.support.things import Thing

NAME = "hooks.example.com"


@pytest.fixture(autouse=True)
def _no_configuration_is_left(cluster):
    yield
    cluster.stop()
    for kind in KINDS.values():
        for name in (NAME, "operator.kopf.pilothouse"):
            with contextlib.suppress(NotFound):
                cluster.client.delete(kind.new(name))


class OwnServer:
    """An operator's own server. Like kopf's tunnels, it must be entered before it is called."""

    def __init__(self, folder):
        pems = self_signed(["127.0.0.1"])
        (pair := folder / "tls.pem").write_text(pems.as_text())
        self.ca_bundle = base64.b64encode(pems.certificate).decode()
        self.urls, self.has_exited = queue.Queue(), False
        self._server = kopf.WebhookServer(
            addr="127.0.0.1", path="/hooks", certfile=pair, pkeyfile=pair, cadata=pems.certificate
        )

    async def __aenter__(self):
        return self._serve

    async def __aexit__(self, *_):
        await self._server.__aexit__()
        self.has_exited = True

    async def _serve(self, admit):
        async for config in self._server(admit):
            self.urls.put(config["url"])
            yield config


@pytest.fixture
def server(tmp_path):
    own = OwnServer(tmp_path)

    @kopf.on.startup()
    def use_own_server(settings, **_):
        settings.admission.server = own

    return own


def manage():
    @kopf.on.startup()
    def name_the_configuration(settings, **_):
        settings.admission.managed = NAME


def configure_by_hand(client, server, handler_id, **options):
    rule = {
        "apiGroups": [Thing.group],
        "apiVersions": [Thing.version],
        "resources": ["things"],
        "operations": ["CREATE"],
    }
    url = f"{server.urls.get(timeout=10)}/{handler_id}"
    entry = {
        "name": f"by-hand.{NAME}",
        "clientConfig": {"url": url, "caBundle": server.ca_bundle},
        "rules": [rule],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    client.create(KINDS["validating"].new(NAME, webhooks=[entry | options]))


def refuse(**_):
    raise kopf.AdmissionError("no")


def test_an_operators_own_server_and_ready_flag_work_and_it_reads_its_own_settings(
    run, cluster, client, server
):
    manage()
    ready, exited_first = concurrent.futures.Future(), []

    @kopf.on.validate(THINGS)
    def check(**_):
        raise kopf.AdmissionError("no")

    @kopf.on.cleanup()
    def clean_up(settings, **_):
        exited_first.append(server.has_exited)

    settings = kopf.OperatorSettings()
    running = run(kopf_arguments={"ready_flag": ready, "settings": settings})
    eventually(lambda: answer_to_a_write(client) == "no")
    assert ready.done()
    assert (settings.admission.server, settings.admission.managed) == (server, NAME)
    record = eventually(lambda: cluster.admissions)[-1]
    assert (record["path"], record["allowed"], record["denied"]) == ("/check", False, True)
    # kopf's own manager of configurations has written nothing.
    written = client.get(KINDS["validating"], NAME)["metadata"]["managedFields"]
    assert "kopf" not in [each["manager"] for each in written]
    running.stop()
    assert exited_first == [True]


@pytest.mark.parametrize("blocks_the_loop", [False, True])
def test_a_handler_that_hangs_is_recorded_once_and_while_it_still_hangs(
    run, cluster, client, server, gate, blocks_the_loop
):
    def hang(**_):
        if not gate.is_set():
            gate.wait(20)
        raise kopf.AdmissionError("no")

    async def block(**_):
        hang()

    kopf.on.validate(THINGS, id="check")(block if blocks_the_loop else hang)
    run()
    configure_by_hand(client, server, "check", timeoutSeconds=1)
    assert "failed calling webhook" in eventually(lambda: answer_to_a_write(client))
    (record,) = eventually(lambda: list(cluster.admissions), timeout=5)
    assert (record["path"], record["code"], record["name"]) == ("/check", 0, "a")
    gate.set()
    assert answer_to_a_write(client) == "no"
    eventually(lambda: cluster.admissions[-1]["denied"])
    assert [each["code"] for each in cluster.admissions] == [0, 500]


@pytest.mark.parametrize("fails_open", [False, True])
def test_a_filter_that_raises_is_recorded_as_a_failure(run, cluster, client, crashes, fails_open):
    crashes.expect("ZeroDivisionError")
    kopf.on.validate(THINGS, when=lambda **_: 1 / 0, ignore_failures=fails_open)(refuse)
    run(install_webhooks=True)
    eventually(lambda: (answer_to_a_write(client), cluster.admissions)[1])
    record = cluster.admissions[0]
    assert (record["allowed"], record["code"], record["denied"]) == (fails_open, 500, False)
    assert "ZeroDivisionError" in record["message"]
    assert (answer_to_a_write(client) is None) == fails_open


def test_ids_that_are_no_distinct_names_for_entries_are_all_served(run, client):
    calls = []
    for kind, handler_id, options in [
        (STRICTS, "check", {}),
        (THINGS, "check", {}),
        ("configmaps", "check", {"labels": {"only": "these"}}),
        (THINGS, "_Check", {}),
    ]:
        kopf.on.validate(kind, id=handler_id, param=(kind, handler_id), **options)(
            lambda param, **_: calls.append(param)
        )
    running = run(install_webhooks=True)
    eventually(lambda: answer_to_a_write(client) or calls)
    calls.clear()
    assert answer_to_a_write(client) is None
    assert sorted(calls) == [(THINGS, "_Check"), (THINGS, "check")]
    assert [each["severity"] for each in running.thread.snapshot()["conflicts"]] == ["info"]


@pytest.mark.parametrize("installed", ["under the default name", "under its own name", "by hand"])
def test_the_entry_that_calls_a_handler_is_known_as_the_operators(run, client, request, installed):
    kopf.on.validate(THINGS)(refuse)
    server = None if installed == "under the default name" else request.getfixturevalue("server")
    if installed == "under its own name":
        manage()
    running = run(install_webhooks=True)
    if installed == "by hand":
        configure_by_hand(client, server, "refuse")
    eventually(lambda: answer_to_a_write(client) == "no")

    def entries():
        running.clock.advance(11)
        return running.thread.snapshot()["cluster_webhooks"]["entries"]

    assert [(each["ours"], each.get("path")) for each in eventually(entries)] == [(True, "/refuse")]


def test_a_running_manager_knows_which_names_are_one_kind(run):
    for name in ("thing", "stricts", "strict", "nosuch"):
        kopf.on.create(name, id="handle", labels={"never": "so"})(lambda **_: None)
    (conflict,) = run().thread.snapshot()["conflicts"]
    assert (conflict["severity"], conflict["subject"]) == ("error", "handle of stricts")
    assert [each["serving"] for each in conflict["claimants"]] == [True, False]
