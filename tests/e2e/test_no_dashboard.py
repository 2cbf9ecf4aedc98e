"""The manager alone, and operators that bring a Celery app or Django settings of their own."""

import json
import re
import sys

import pytest
import requests
from redis import Redis

from pilothouse import Kind
from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support.command import PILOTHOUSE, Command, Server, closed_port, run_to_end
from tests.support.widgets import CLASHING

ConfigMap = Kind("v1", "ConfigMap")
FRAMEWORKS = {"django", "rest_framework", "celery", "kombu", "redis"}

# `seen` is the operator's own function. What it returns goes into the ConfigMap.
OPERATOR = """
import json, os, sys
from pilothouse import Kind, TerminalError

ConfigMap = Kind("v1", "ConfigMap")

async def reconcile(request, client):
    obj = await client.get(ConfigMap, request.name, request.namespace)
    if request.name == "broken":
        raise TerminalError("beyond repair")
    if "data" not in obj:
        await client.patch(obj, {"data": {"seen": json.dumps(seen())}})

def setup(manager):
    manager.add_controller("probe", reconcile, kind=ConfigMap)
"""
OWN_DJANGO = {
    "variable": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'own')",
    "configure": "from django.conf import settings; settings.configure(SHOP='ours')",
    "shell": "import django",
}


def seen_by(cluster, name="plain"):
    cluster.client.create(ConfigMap.new(name))
    data = eventually(lambda: cluster.client.get(ConfigMap, name).get("data"), timeout=60)
    return json.loads(data["seen"])


def alone(home, cluster, control_plane, *arguments, **options):
    where = ("--kubeconfig", control_plane.kubeconfig, "--namespace", cluster.namespace)
    return Command(home, "run", "--no-dashboard", *where, *arguments, **options)


def test_it_is_one_process_that_reconciles_and_reports_to_its_log(tmp_path, cluster, control_plane):
    (tmp_path / "probe.py").write_text(f"{OPERATOR}\nseen = lambda: list(sys.modules)")
    (tmp_path / "twins.py").write_text(CLASHING)
    address = f"127.0.0.1:{closed_port()}"
    options = (
        "--metrics-listen",
        address,
        "--leader-elect",
        "--lease-namespace",
        cluster.namespace,
    )
    with alone(tmp_path, cluster, control_plane, "probe.py", "twins.py", *options) as run:
        assert FRAMEWORKS & set(seen_by(cluster)) == set()
        assert run.processes() == []
        eventually(lambda: "none, so no history is kept and no pause applies" in run.stdout)
        assert re.search(r"ERROR .*Conflict: .*twin\n(.*\n)+  \|   twins.py:8", run.stderr)

        broken = cluster.client.create(ConfigMap.new("broken"))
        eventually(
            lambda: re.search(r"ERROR .*Finding failing: .*beyond repair\n.*Fix", run.stderr)
        )
        metrics = requests.get(f"http://{address}/metrics").text
        assert re.search(r'pilothouse_findings{code="failing".*} 1', metrics)
        assert re.search(r'pilothouse_conflicts{.*severity="error"} 1', metrics)

        cluster.client.delete(broken)
        eventually(lambda: "Finding failing is no longer reported" in run.stderr)
        assert run.stop() == 0
    assert run.stderr.count("Finding failing:") == 1
    assert not (tmp_path / "share").exists()


@pytest.mark.parametrize("command", ["conflicts", "manifests --image=shop"])
def test_commands_that_only_load_operators_import_no_framework(home, command):
    words = ("-X", "importtime", PILOTHOUSE, *command.split(), "widget.py")
    done = run_to_end(home, *words, executable=sys.executable)
    imported = set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))
    assert (done.status, "pilothouse" in imported, FRAMEWORKS & imported) == (0, True, set())


@pytest.mark.parametrize("option", ["--listen=127.0.0.1:0", "--role=web", "--data-dir=data"])
def test_an_option_that_would_do_nothing_is_refused(home, option):
    done = run_to_end(home, "run", "widget.py", "--no-dashboard", option)
    assert (done.status, option.partition("=")[0] in done.stderr) == (1, True)


@pytest.mark.parametrize("way", OWN_DJANGO)
def test_an_operator_with_django_settings_is_refused_a_dashboard(tmp_path, control_plane, way):
    (tmp_path / "probe.py").write_text(OPERATOR + OWN_DJANGO[way])
    env = {"DJANGO_SETTINGS_MODULE": "own"} if way == "shell" else {}
    with Server(
        tmp_path, "run", "probe.py", migrates=True, kubeconfig=control_plane.kubeconfig, env=env
    ) as run:
        assert run.wait() == 1
    assert re.fullmatch(r"error: .*Django settings of its own.*--no-dashboard\.\n", run.stderr)
    assert not run.data.exists()


def test_with_no_dashboard_it_keeps_those_settings(tmp_path, cluster, control_plane):
    (tmp_path / "own.py").write_text("SHOP = 'ours'")
    own = "from django.conf import settings\nseen = lambda: settings.SHOP"
    (tmp_path / "probe.py").write_text(f"{OPERATOR}{OWN_DJANGO['variable']}\n{own}")
    with alone(tmp_path, cluster, control_plane, "probe.py"):
        assert seen_by(cluster) == "ours"


OWN_CELERY = """
from celery import Celery, current_app, shared_task

app = Celery("shop", broker=os.environ.get("SHOP_BROKER"))

@shared_task(name="shop.restock")
def restock(): ...

def seen():
    restock.delay()
    tasks = [name for name in app.tasks if not name.startswith("celery.")]
    return [current_app.main, tasks, os.environ.get("DJANGO_SETTINGS_MODULE")]
"""


@pytest.mark.parametrize("variable", ["SHOP_BROKER", "CELERY_BROKER_URL"])
def test_an_operators_celery_tasks_go_to_its_broker_and_history_to_ours(
    tmp_path, cluster, control_plane, variable
):
    (tmp_path / "probe.py").write_text(OPERATOR + OWN_CELERY)
    arguments = ("run", "probe.py", "--namespace", cluster.namespace)
    with (
        RedisServer(tmp_path / "own-redis") as own,
        Redis(unix_socket_path=str(own.socket)) as broker,
        Server(
            tmp_path,
            *arguments,
            kubeconfig=control_plane.kubeconfig,
            env={variable: own.url},
        ).serving() as server,
    ):
        assert seen_by(cluster) == ["shop", ["shop.restock"], None]
        eventually(lambda: server.results("reconciles/", name="plain"))
        assert [key for key in broker.scan_iter() if not key.startswith(b"_kombu")] == [b"celery"]
        assert json.loads(broker.lindex("celery", 0))["headers"]["task"] == "shop.restock"
