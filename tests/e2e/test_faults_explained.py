"""What a person at the terminal or the API is told when something outside goes wrong."""

import http.client
import sqlite3
import sys
import urllib.error
import urllib.request
from contextlib import closing

import pytest

from pilothouse.testing import eventually
from tests.support.command import Command, Server, closed_port, run_to_end
from tests.support.widgets import configured_size, run_widget_operator, widget


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("web"), "run", "--role=web").serving() as server:
        yield server


def test_a_large_body_gets_its_413(web):
    headers = {"Authorization": f"Bearer {web.token}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{web.url}/api/v1/pauses/", b" " * 5_000_000, headers)
    with pytest.raises(urllib.error.HTTPError, match="413"):
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)


def test_a_refusal_is_one_line_in_the_log_with_no_sign_in_link(web):
    link = web.manage("login-link", "ann", "--create", "viewer").removeprefix(web.url)
    assert web.request("POST", link, token=None).status_code == 403
    with web.browser() as session:
        assert session.get(f"{web.url}/admin/controllers_app/pause/add/").status_code == 403
        assert session.get(f"{web.url}/api/v1/", headers={"Host": "a.invalid"}).json()["detail"]
    assert web.stderr.count("Forbidden") == 2
    assert ("Traceback" in web.stderr, link in web.stderr) == (False, False)


# The real command, told to listen everywhere, with only the socket itself kept to loopback.
ON_LOOPBACK = f"""#!{sys.executable}
import socket
from dashboard.cli import main
from pilothouse.inputs.address import Address
Address.listen = lambda self, option: socket.create_server(("127.0.0.1", self.port))
main()
"""


@pytest.mark.parametrize("host", ["0.0.0.0", ""])
def test_listening_everywhere_answers_to_any_name(tmp_path, host):
    (script := tmp_path / "on-loopback").write_text(ON_LOOPBACK)
    script.chmod(0o755)
    port = closed_port()
    arguments = ("run", "--role=web", f"--listen={host}:{port}", "--data-dir=data")
    with Command(tmp_path, *arguments, executable=script) as command:
        eventually(lambda: "Pilothouse is running" in command.output, timeout=90)
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
            connection.request("GET", "/login/", headers={"Host": "shop-web.shop-system.svc"})
            assert connection.getresponse().status == 200


def test_settings_of_ones_own_are_refused_and_not_ignored(tmp_path):
    for command in (["check"], ["run", "--no-dashboard", "x.py"]):
        ended = run_to_end(tmp_path, *command, "--settings", "mine")
        assert (ended.status, "--settings is not supported" in ended.stderr) == (1, True)


def test_a_database_that_is_damaged_while_it_runs_is_json_and_one_sentence(tmp_path):
    with Server(tmp_path, "run", "--role=web").serving() as web:
        with closing(sqlite3.connect(web.data / "db.sqlite3")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with (web.data / "db.sqlite3").open("r+b") as file:
            file.seek(4096)
            file.write(b"\xff" * 400_000)
        response = web.request("GET", "controllers/")
        assert (response.status_code, "is damaged" in response.json()["detail"]) == (503, True)
        assert "Traceback" not in web.stderr


@pytest.mark.drill
def test_deleting_the_database_ends_no_pause_even_after_a_restart(home):
    with run_widget_operator(home) as server:
        eventually(lambda: server.results("controllers/"))
        server.manage("pause", "widget", "--reason", "migration")
        for file in server.data.glob("db.sqlite3*"):
            file.unlink()
        eventually(lambda: "has been deleted" in server.stderr)
        assert "file is missing" in server.request("GET", "pauses/").json()["detail"]
        server.apply(widget("held", size=1))
    with run_widget_operator(home) as server:
        eventually(lambda: [row for row in server.results("controllers/") if row["paused_count"]])
        assert [pause["reason"] for pause in server.results("pauses/")] == ["migration"]
        assert configured_size(server, "held") is None
