"""`why`, `status`, `findings`, `history`, `pause` and `resume`, from another machine's terminal."""

import json
import signal

from pilothouse.testing import eventually
from tests.support.command import Command, closed_port, run_to_end
from tests.support.widgets import run_widget_operator, widget


def _last_edit_wrote(server, name):
    (answer,) = server.request("GET", f"explain/?kind=widget&name={name}").json()["results"]
    assert (answer["health"], bool(answer["last_edit"])) == ("healthy", True)
    return [each["kind"] for each in answer["last_edit"]["wrote"] if each["run"]]


def test_the_commands_work_by_url_with_a_token_and_no_data_folder(tmp_path):
    away = tmp_path / "away"
    with run_widget_operator(tmp_path, "--revision", "v1.2") as server:
        remote = {"PILOTHOUSE_TOKEN": server.token, "NO_PROXY": "127.0.0.1"}

        def ask(*words, url=server.url, **env):
            return run_to_end(away, *words, "--url", url, env=remote | env)

        server.apply(widget("early"))
        eventually(lambda: server.results("objects/"))
        with Command(
            away, "history", "name:early,blue", "-f", "--json", "--url", server.url, env=remote
        ) as follower:
            eventually(lambda: "early" in follower.stdout)
            server.apply(widget("blue"))
            eventually(lambda: "blue" in follower.stdout)
            assert follower.stop(signal.SIGINT) == 130
        ids = [json.loads(line)["id"] for line in follower.stdout.splitlines()]
        assert len(ids) == len(set(ids))

        assert ask("pause", "widget", "--reason", "a check").stdout.endswith(
            "(every object): paused\n"
        )
        assert "Widget default/blue in widget: paused" in server.manage("why", "widgets/blue")
        paused = eventually(lambda: (asked := ask("status")).status == 3 and asked)
        assert "Pause of widget" in paused.stdout
        assert "Ended admin's pause" in ask("resume", "widget", "--reason", "done & dusted").stdout
        assert server.results("audit/", action="resume")[0]["reason"] == "done & dusted"
        (answer,) = json.loads(ask("why", "cm/blue", "--json").stdout)["results"]
        assert (answer["state"], answer["live"], answer["owner"]["name"]) == ("owned", True, "blue")
        assert answer["health"] == "healthy"
        server.kubectl("patch", "widget", "early", "--type=merge", '-p={"spec":{"size":2}}')
        eventually(lambda: _last_edit_wrote(server, "early") == ["ConfigMap"])
        assert [each["revision"] for each in server.results("deploys/")] == ["v1.2"]

        refusals = {
            "token": ask("findings", PILOTHOUSE_TOKEN="x" * 40),
            "Cannot reach": ask("findings", url=f"http://127.0.0.1:{closed_port()}"),
            "not a Pilothouse dashboard": ask("findings", url=f"{server.url}/elsewhere"),
        }
        for words, command in refusals.items():
            assert (command.status, words in command.stderr) == (1, True), command.output
    assert not (away / "share").exists()
