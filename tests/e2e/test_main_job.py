"""One command, from `kubectl apply` through Redis and the worker to the page and the API."""

import re
import subprocess

import pytest

from pilothouse.testing import eventually
from tests.support.widgets import configured_size, run_widget_operator, widget


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with run_widget_operator(tmp_path_factory.mktemp("main-job"), migrates=True) as server:
        yield server


def converge(server, name, size):
    server.apply(widget(name, size=size))
    eventually(lambda: configured_size(server, name) == size)


def runs_triggered_by(server, name, path):
    return [
        run
        for run in server.results("reconciles/", name=name)
        if any(path in trigger["paths"] for trigger in run["triggers"])
    ]


def test_the_printed_lines_point_a_shell_with_no_kubectl_at_the_cluster(server):
    exports = re.findall(r"export .*", server.stdout)
    script = "\n".join([*exports, "kubectl get crd -o name"])
    shell = subprocess.run(
        ["/bin/sh", "-c", script],
        env={"HOME": server.home, "PATH": "/nowhere"},
        capture_output=True,
        text=True,
    )
    assert "widgets.example.com" in shell.stdout, shell.stderr


def test_secrets_are_private_and_never_printed_to_a_log(server):
    assert server.data.stat().st_mode & 0o777 == 0o700
    for name in ("admin.token", "secret.key", "kubeconfig"):
        assert (server.data / name).stat().st_mode & 0o777 == 0o600
    assert server.token not in server.output
    assert "/login/link/" not in server.output
    assert "login-link" in server.stdout


def test_a_widget_is_defaulted_and_gets_its_configmap_and_status(server):
    server.apply(widget("plain"))
    assert server.get("widget", "plain")["spec"]["size"] == 1
    eventually(lambda: configured_size(server, "plain") == 1)
    server.kubectl("wait", "--for=condition=Ready", "widget/plain")
    assert server.get("widget", "plain")["status"]["observedGeneration"] == 1


def test_an_invalid_widget_is_refused_with_its_field_error(server):
    refusal = server.apply(widget("huge", size=11), check=False)
    assert refusal.returncode == 1
    assert "spec.size: Invalid value: 11: at most 10" in refusal.stderr
    assert server.get("widget", "huge") is None
    eventually(lambda: 422 in [row["code"] for row in server.results("admissions/", name="huge")])


def test_a_deleted_configmap_comes_back(server):
    converge(server, "mended", 3)
    first = server.get("configmap", "mended")["metadata"]["uid"]
    server.kubectl("delete", "configmap", "mended", "--wait=false")
    assert eventually(lambda: server.get("configmap", "mended"))["metadata"]["uid"] != first


def test_a_deleted_widgets_configmap_is_collected(server):
    converge(server, "brief", 3)
    server.kubectl("delete", "widget", "brief")
    eventually(lambda: server.get("configmap", "brief") is None, timeout=60)


def test_an_edit_is_in_the_api_and_on_the_page_with_its_trigger_and_writes(server):
    converge(server, "edited", 2)
    converge(server, "edited", 5)
    (run,) = eventually(lambda: runs_triggered_by(server, "edited", "spec.size"))
    assert run["outcome"] == "success"
    assert "kubectl-client-side-apply" in [trigger["writer"] for trigger in run["triggers"]]
    writes = {write["kind"]: write["paths"] for write in run["writes"]}
    status = ["status.conditions[0].observedGeneration", "status.observedGeneration"]
    assert writes == {"ConfigMap": ["data.size"], "Widget": status}

    with server.browser() as browser:
        history = browser.get(f"{server.url}/history/", params={"q": "name:edited"}).text
        link = re.search(rf'href="(/[a-z/]+/{run["id"]}/)', history)[1]
        page = browser.get(server.url + link).text
    assert "spec.size" in page
    assert "data.size" in page


def test_history_waits_in_redis_while_the_worker_is_stopped(server):
    converge(server, "held-back", 2)
    eventually(lambda: server.results("reconciles/", name="held-back"))
    with server.worker_stopped():
        converge(server, "held-back", 7)
        # The run has been shipped, so only the worker stands between it and the database.
        eventually(lambda: any(b"spec.size" in m and b"held-back" in m for m in server.queued()))
        assert runs_triggered_by(server, "held-back", "spec.size") == []
    eventually(lambda: len(runs_triggered_by(server, "held-back", "spec.size")) == 1)


@pytest.mark.parametrize("victim", ["redis-server", "worker"])
def test_a_killed_service_is_restarted_and_no_history_is_lost(server, victim):
    converge(server, victim, 2)
    first = server.child(victim)
    first.kill()
    converge(server, victim, 4)
    eventually(lambda: runs_triggered_by(server, victim, "spec.size"), timeout=90)
    assert server.child(victim).pid != first.pid
    assert f"{victim} was killed by signal 9; restarting it" in server.stderr


def test_a_viewer_cannot_pause_and_a_stranger_cannot_read(server):
    token = server.manage("token", "vera", "--create", "viewer")
    (controller,) = eventually(lambda: server.results("controllers/"))
    pause = {"controller": controller["id"], "reason": "curious"}
    assert server.request("GET", "controllers/", token=token).status_code == 200
    assert server.request("POST", "pauses/", token=token, json=pause).status_code == 403
    assert server.request("GET", "controllers/", token=None).status_code == 401
    assert server.results("pauses/") == []
