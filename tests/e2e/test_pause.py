import signal

import pytest

from pilothouse.testing import eventually
from tests.support.widgets import configured_size, run_widget_operator, widget

NAMES = ("first", "second")


def sizes(server):
    return [configured_size(server, name) for name in NAMES]


def wait_until_held(server):
    """Until the manager reports that it has both edits queued, and is running neither."""

    def held():
        (controller,) = server.results("controllers/")
        assert (controller["state"], controller["pause_state"]) == ("running", "paused")
        assert (controller["queue_depth"], controller["running"]) == (2, [])
        return True

    eventually(held)


@pytest.mark.drill
def test_a_pause_holds_edits_through_a_restart_and_resume_runs_them(tmp_path):
    with run_widget_operator(tmp_path) as server:
        for name in NAMES:
            server.apply(widget(name, size=1))
        eventually(lambda: sizes(server) == [1, 1])
        (controller,) = eventually(lambda: server.results("controllers/"))

        body = {"controller": controller["id"], "reason": "moving house"}
        pause = server.request("POST", "pauses/", json=body).json()
        eventually(lambda: [row["state"] for row in server.results("pauses/")] == ["paused"])
        for name in NAMES:
            server.apply(widget(name, size=8))
        wait_until_held(server)
        assert sizes(server) == [1, 1]
        assert server.apply(widget("huge", size=11), check=False).returncode == 1  # webhooks go on
        (before,) = server.results("managers/")
        server.stop(signal.SIGKILL)

    with run_widget_operator(tmp_path) as server:
        eventually(
            lambda: {m["identity"] for m in server.results("managers/")} - {before["identity"]}
        )
        wait_until_held(server)
        assert sizes(server) == [1, 1]

        assert server.request("DELETE", f"pauses/{pause['id']}/").ok
        eventually(lambda: sizes(server) == [8, 8])
        assert [entry["action"] for entry in server.results("audit/")][:2] == ["resume", "pause"]
