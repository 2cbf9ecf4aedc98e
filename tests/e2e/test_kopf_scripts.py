"""The command, given operators that start kopf themselves."""

import json
import signal

import pytest
import yaml

from pilothouse.testing import eventually
from tests.support.command import REPOSITORY, Command, Server, closed_port, run_to_end
from tests.support.probes import probed
from tests.support.things import ConfigMap

HANDLERS = """
import asyncio, signal, sys, threading, kopf

def note(*words):
    with open("notes", "a") as file:
        print(*words, file=file)

@kopf.on.startup()
def configure(settings, **_):
    (getattr(settings, "queueing", None) or settings.batching).exit_timeout = 0.1

@kopf.on.create("configmaps", labels={"shop": "yes"})
async def made(name, memo, logger, **_):
    logger.info("Making %s", name)
    note("made", name, memo.get("loop") in (None, asyncio.get_running_loop()))

@kopf.on.probe()
def owner(memo, **_):
    return memo["owner"]

@kopf.on.cleanup()
def clean(**_):
    note("cleanup")
"""

WITH_A_SERVER = """
from pilothouse.cli import hosted_script
hosted_script.GRACE = 2

async def main(namespace, url):
    memo = kopf.Memo(loop=asyncio.get_running_loop(), owner=__name__)
    server = await asyncio.start_server(lambda *_: None, "127.0.0.1", 0)
    try:
        await asyncio.gather(
            server.serve_forever(),
            kopf.operator(namespaces=[namespace], memo=memo, liveness_endpoint=url),
        )
    finally:
        await asyncio.sleep(0)
        note("finally")

if __name__ == "__main__":
    kopf.configure()
    signal.signal(signal.SIGTERM, lambda *_: note("signal"))
    asyncio.run(main(*sys.argv[1:]))
"""

IN_A_THREAD = """
stop, ready = threading.Event(), threading.Event()

def work():
    asyncio.run(kopf.operator(namespace="NAMESPACE", stop_flag=stop, ready_flag=ready))
    note("returned")

signal.signal(signal.SIGTERM, lambda *_: (note("signal"), stop.set()))
(thread := threading.Thread(target=work)).start()
ready.wait()
note("ready")
thread.join()
sys.exit(7)
"""

IN_UVICORN = """
import uvicorn

async def app(scope, receive, send):
    await receive()
    task = asyncio.create_task(kopf.operator(namespace=sys.argv[1], stop_flag=asyncio.Event()))
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await task
    note("shutdown")
    await send({"type": "lifespan.shutdown.complete"})

uvicorn.run(app, host="127.0.0.1", port=0, lifespan="on")
"""

FAILING = """
@kopf.on.startup()
def fail(**_):
    raise kopf.PermanentError("no licence")

threading.Thread(target=threading.Event().wait).start()
try:
    kopf.run(clusterwide=True)
finally:
    note("finally")
"""

LATE = """
import os, time

def work():
    while not os.path.exists("go"):
        time.sleep(0.05)
    kopf.run(clusterwide=True)

threading.Thread(target=work).start()
"""

USING_THE_CLUSTER = """
import kubernetes

kubernetes.config.load_kube_config()
api = kubernetes.client.CoreV1Api()
api.create_namespaced_config_map("default", {"metadata": {"name": "a", "labels": {"shop": "yes"}}})
try:
    kopf.run(namespaces=["default"])
finally:
    note("finally", api.read_namespaced_config_map("a", "default").metadata.name)
"""

ENV = {"PYTHONPATH": REPOSITORY}


@pytest.fixture
def script(tmp_path):
    def script(text, name="shop.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(HANDLERS + text)
        (tmp_path / "notes").touch()
        return lambda: (tmp_path / "notes").read_text().splitlines()

    return script


@pytest.fixture
def run(tmp_path, cluster):
    """Starts the command. It must find its context, although KUBECONFIG changes as it loads."""
    env = ENV | {"KUBECONFIG": tmp_path / "kubeconfig"}
    config = yaml.safe_load(cluster.kubeconfig.read_text())
    config["contexts"] = [config["contexts"][0] | {"name": "shop"}]
    env["KUBECONFIG"].write_text(yaml.safe_dump(config))
    alone = "--no-dashboard", "--context=shop"
    return lambda *words: Command(tmp_path, "run", *alone, *words, env=env)


def make(cluster, name):
    cluster.client.create(ConfigMap.new(name, labels={"shop": "yes"}))


def test_kopf_shares_the_scripts_loop_and_a_signal_ends_its_server_too(script, run, cluster):
    notes, url = script(WITH_A_SERVER, "shop/__main__.py"), f"http://127.0.0.1:{closed_port()}/up"
    make(cluster, "one")
    with run("-m", "shop", "--as-script", "--", cluster.namespace, url) as command:
        assert probed(url) == {"owner": "__main__"}
        eventually(notes)
        assert command.stop() == 0
    assert notes() == ["made one True", "cleanup", "signal", "finally"]
    (line,) = (each for each in command.stderr.splitlines() if "Making one" in each)
    assert f"configmaps {cluster.namespace}/one: " in line


def test_an_import_that_starts_kopf_keeps_its_signal_handler_flags_and_status(script, run, cluster):
    notes = script(IN_A_THREAD.replace("NAMESPACE", cluster.namespace))
    with run("shop.py") as command:
        eventually(notes)
        make(cluster, "one")
        eventually(lambda: len(notes()) == 2)
        assert command.stop() == 7
    assert notes() == ["ready", "made one True", "signal", "cleanup", "returned"]


def test_a_web_server_that_started_kopf_shuts_down_after_it(script, run, cluster):
    notes = script(IN_UVICORN)
    make(cluster, "one")
    with run("shop.py", "--as-script", "--", cluster.namespace) as command:
        eventually(notes)
        assert command.stop() == 0
    assert notes() == ["made one True", "cleanup", "shutdown"]


def test_if_kopf_fails_the_script_unwinds_and_no_thread_keeps_the_process(script, run):
    notes = script("from pilothouse.cli import hosted_script\nhosted_script.GRACE = 1\n" + FAILING)
    with run("shop.py", "--as-script") as command:
        assert command.wait() == 1
    assert notes() == ["finally"]
    assert "no licence" in command.stderr.partition("error: ")[2]


def test_a_refusal_ends_a_script_that_waits_for_kopf(script, run):
    notes = script(IN_A_THREAD)  # NAMESPACE is not a valid name.
    with run("shop.py", "--as-script") as command:
        assert command.wait() == 1
    assert notes() == []
    assert command.stderr.startswith("error: The operator's namespaces: 'NAMESPACE' is not")


def test_a_script_that_exits_before_kopf_keeps_its_status(script, run):
    script("sys.exit(5)")
    with run("shop.py", "--as-script") as command:
        assert (command.wait(), command.output) == (5, "")


def test_a_call_long_after_the_import_stops_the_process(script, run, cluster, tmp_path):
    script(LATE)
    with run("shop.py", "-n", cluster.namespace) as command:
        eventually(lambda: "Pilothouse is running" in command.output)
        (tmp_path / "go").touch()
        assert command.wait() == 1
    assert "Add --as-script, so that Pilothouse waits" in command.stderr


def test_a_liveness_port_that_the_dashboard_needs_is_told_both_options(script, tmp_path):
    script(f"kopf.run(liveness_endpoint='http://127.0.0.1:{(port := closed_port())}/')")
    words = "shop.py", "--local-cluster", f"--listen=127.0.0.1:{port}"
    command = run_to_end(tmp_path, "run", *words, env=ENV)
    assert command.status == 1
    assert f"both need port {port}. Move the dashboard with --listen, or" in command.stderr


def test_conflicts_and_manifests_stop_a_script_at_its_call(script, tmp_path):
    notes = script(IN_A_THREAD)
    found = json.loads(run_to_end(tmp_path, "conflicts", "shop.py", "--json", env=ENV).stdout)
    assert [each["name"] for each in found["controllers"]] == ["configmaps"]

    script(WITH_A_SERVER)
    words = "shop.py", "--image=shop:1", "--as-script", "--", "shop", "http://localhost:8080/"
    objects = yaml.safe_load_all(run_to_end(tmp_path, "manifests", *words, env=ENV).stdout)
    (manager,) = (
        each["spec"]["template"]["spec"]["containers"][0]
        for each in objects
        if each["kind"] == "Deployment" and each["metadata"]["name"] == "shop-manager"
    )
    assert manager["args"][-5:] == ["--liveness=http://localhost:8081/", *words[-4:]]
    assert notes() == ["finally"]


@pytest.mark.drill
def test_a_local_cluster_outlasts_the_script_and_its_runs_are_history(script, tmp_path):
    notes = script(USING_THE_CLUSTER)
    words = "run", "shop.py", "--as-script", "--local-cluster"
    with Server(tmp_path, *words, env=ENV).serving() as server:
        eventually(lambda: server.results("reconciles/"))
        assert server.stop(signal.SIGINT) == 0
        assert server.processes() == []
        assert "shop.py login-link" not in server.output
    assert notes() == ["made a True", "cleanup", "finally a"]
