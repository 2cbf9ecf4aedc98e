import os
import signal

import pytest

from pilothouse.testing import eventually
from tests.support.command import Server
from tests.support.widgets import run_widget_operator

SERVICES = ("etcd", "kube-apiserver", "kube-controller", "redis-server", "worker")

SLOW_OPERATOR = """
import pathlib, time
from pilothouse import Kind

def reconcile(request, client):
    if request.name == "default":
        pathlib.Path("started").touch()
        while not pathlib.Path("finish").exists():
            time.sleep(0.02)
        client.get(Kind("v1", "Namespace"), "default", live=True)

def setup(manager):
    manager.add_controller("slow", reconcile, kind=Kind("v1", "Namespace"))
"""


@pytest.fixture
def hangups():
    """Under nohup, a child would inherit that they are ignored."""
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, before)


@pytest.mark.parametrize(
    ("number", "status"),
    [
        (signal.SIGINT, 0),
        pytest.param(signal.SIGTERM, 0, marks=pytest.mark.drill),
        (signal.SIGKILL, -signal.SIGKILL),
        pytest.param(signal.SIGHUP, 0, marks=pytest.mark.drill),
    ],
    ids=["ctrl-c", "sigterm", "kill-9", "closed-terminal"],
)
def test_nothing_is_left_running(tmp_path, hangups, number, status):
    with run_widget_operator(tmp_path) as server:
        assert all(server.child(name) for name in SERVICES)
        assert server.stop(number) == status
        eventually(lambda: server.processes() == [])
        assert "Traceback" not in server.output
        assert "restarting it" not in server.output  # the signal reached no child


def test_ctrl_c_during_start_up_leaves_nothing(home):
    with Server(home, "run", "widget.py", "--local-cluster", migrates=True) as server:
        eventually(lambda: server.child("kube-apiserver"), timeout=90)
        assert server.stop(signal.SIGINT) == 0
        eventually(lambda: server.processes() == [])
        assert "Traceback" not in server.output


@pytest.fixture
def draining(tmp_path, control_plane):
    """A server that has had one Ctrl-C while a reconcile is under way."""
    (tmp_path / "slow.py").write_text(SLOW_OPERATOR)
    with Server(
        tmp_path, "run", "slow.py", kubeconfig=control_plane.kubeconfig
    ).serving() as server:
        eventually((tmp_path / "started").exists)
        os.killpg(server.process.pid, signal.SIGINT)
        eventually(lambda: "Stopping" in server.stderr)
        yield server


def test_the_run_under_way_finishes_and_is_stored_before_exit(draining):
    assert draining.request("GET", "/healthz").ok
    (draining.home / "finish").touch()
    assert draining.wait() == 0
    assert not any(log.stat().st_size for log in draining.data.glob("db.sqlite3-wal"))
    with Server(draining.home, "run", "--role", "web").serving() as reader:
        assert [run["outcome"] for run in reader.results("reconciles/", name="default")] == [
            "success"
        ]


def test_a_second_ctrl_c_does_not_wait_for_a_stuck_run(draining):
    os.killpg(draining.process.pid, signal.SIGINT)
    assert draining.wait(timeout=25) == 0  # the drain alone would take 30 s
    eventually(lambda: draining.processes() == [])


@pytest.mark.drill
def test_a_third_ctrl_c_exits_even_if_a_handler_blocks_the_event_loop(tmp_path, control_plane):
    (tmp_path / "slow.py").write_text(SLOW_OPERATOR.replace("def reconcile", "async def reconcile"))
    with Server(tmp_path, "run", "slow.py", kubeconfig=control_plane.kubeconfig) as server:
        eventually((tmp_path / "started").exists, timeout=120)

        def press_ctrl_c():
            server.process.send_signal(signal.SIGINT)
            return server.process.poll() is not None

        eventually(press_ctrl_c)
        assert server.wait() == 128 + signal.SIGINT
        eventually(lambda: server.processes() == [])
