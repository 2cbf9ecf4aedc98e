"""What `run` does when something that it does not own is away."""

import json
import signal

import pytest
import requests

from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support.command import Server, closed_port
from tests.support.widgets import configured_size, run_widget_operator, widget


def test_with_an_unreachable_cluster_the_dashboard_comes_up_and_says_so(home):
    cluster = f"127.0.0.1:{closed_port()}"
    kubeconfig = home / "kubeconfig"
    kubeconfig.write_text(
        json.dumps(
            {
                "clusters": [{"name": "gone", "cluster": {"server": f"https://{cluster}"}}],
                "users": [{"name": "me", "user": {"token": "unused"}}],
                "contexts": [{"name": "gone", "context": {"cluster": "gone", "user": "me"}}],
                "current-context": "gone",
            }
        )
    )
    arguments = ("run", "widget.py", "--apply", "crd.yaml", "--webhook-listen", "127.0.0.1:0")
    with Server(home, *arguments, kubeconfig=kubeconfig).serving() as server:
        assert "cannot be reached" in server.stdout
        (controller,) = eventually(lambda: server.results("controllers/"))
        assert controller["state"] == "waiting"
        with server.browser() as browser:
            eventually(lambda: cluster in browser.get(server.url).text)
        assert server.stop() == 0


def test_a_document_that_the_cluster_refuses_ends_the_run(home, control_plane):
    (home / "bad.yaml").write_text("{apiVersion: v1, kind: Namespace, metadata: {name: Not_Valid}}")
    with Server(home, "run", "--apply", "bad.yaml", kubeconfig=control_plane.kubeconfig) as server:
        assert server.wait() == 1
        assert server.stderr.splitlines()[-1].startswith("error: Cannot apply Namespace")
        assert "Traceback" not in server.stderr
        assert server.processes() == []


@pytest.mark.drill
def test_a_killed_operators_webhooks_do_not_block_the_next_one(tmp_path):
    with run_widget_operator(tmp_path) as server:
        server.stop(signal.SIGKILL)
    with Server(tmp_path, "run", "--local-cluster").serving() as server:
        eventually(lambda: server.apply(widget("free", size=50), check=False).returncode == 0)


@pytest.mark.drill
def test_with_an_outside_redis_down_the_operator_works_and_can_be_paused(tmp_path):
    redis = RedisServer(tmp_path / "redis")
    with run_widget_operator(tmp_path, env={"PILOTHOUSE_REDIS_URL": redis.url}) as server:
        assert server.child("redis-server") is None
        server.apply(widget("lonely", size=4))
        eventually(lambda: configured_size(server, "lonely") == 4)
        with redis:
            eventually(lambda: server.results("reconciles/", name="lonely"), timeout=90)
            eventually(lambda: server.results("controllers/"))
        assert "paused" in server.manage("pause", "widget", "--reason", "no broker")
        assert server.stop() == 0
        assert "Traceback" not in server.output


@pytest.mark.drill
def test_with_an_outside_database_down_webhooks_and_probes_are_served(tmp_path):
    env = {"PILOTHOUSE_DATABASE_URL": f"postgres://me:hunter2@127.0.0.1:{closed_port()}/db"}
    probes = f"127.0.0.1:{closed_port()}"
    arguments = ("--name", "widget", "--metrics-listen", probes)
    with run_widget_operator(tmp_path, *arguments, env=env) as server:
        server.apply(widget("early"))
        assert server.get("widget", "early")["spec"]["size"] == 1
        assert requests.get(f"http://{probes}/healthz", proxies={"http": ""}, timeout=30).ok
        assert server.stop() == 0
        assert "Cannot use the database; still trying" in server.stderr
        assert "hunter2" not in server.output
        assert "Traceback" not in server.output
