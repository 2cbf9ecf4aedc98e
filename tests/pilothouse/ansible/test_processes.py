"""Nothing that a playbook starts outlives its run, however the run ends."""

import signal
from pathlib import Path

import psutil
import pytest

from pilothouse.ansible import watches
from pilothouse.runtime.election import LEASE
from pilothouse.testing import eventually
from tests.support.ansible import Probe, entry
from tests.support.command import Server, is_alive
from tests.support.things import Running


@pytest.fixture
def endless(probes, project):
    """Writes a role that never ends. Call the result to wait for its processes and its folder."""
    notes = project.root / "notes"
    project.write("watches.yaml", entry())
    project.write(
        "roles/probe/tasks/main.yml",
        f"""
        - name: Begin
          debug: {{}}
        - shell: |
            orphan=$(sleep 170 >/dev/null 2>&1 & echo $!)
            echo $TMPDIR $$ $PPID $orphan > {notes}.new && mv {notes}.new {notes}
            exec sleep 170
        """,
    )
    probes.client.create(Probe.new("blue"))

    def under_way():
        eventually(notes.exists, timeout=90)
        folder, *pids = notes.read_text().split()
        processes = [psutil.Process(int(pid)) for pid in pids]
        family = processes[0].parents()
        supervisors = [
            i for i, p in enumerate(family) if "pilothouse.ansible.supervisor" in p.cmdline()
        ]
        return Path(folder), processes + family[: supervisors[-1] + 1]

    return under_way


def assert_nothing_is_left(folder, processes):
    eventually(lambda: not any(map(is_alive, processes)))
    assert not folder.exists()


def test_a_stuck_playbook_shows_how_far_it_got_and_ends_at_shutdown(cluster, project, endless):
    running = Running(cluster, watches(project.watches))
    folder, processes = endless()
    running.clock.advance(1800)

    def messages():
        return " ".join(finding["message"] for finding in running.thread.snapshot()["findings"])

    eventually(lambda: "The last task to finish was probe : Begin." in messages())
    running.stop(grace=0)

    assert_nothing_is_left(folder, processes)
    (run,) = cluster.reconciles
    assert "The manager is stopping" in run["error"]
    assert [task["name"] for task in run["tasks"]] == ["probe : Begin"]


@pytest.mark.drill
def test_losing_the_lease_ends_a_playbook(cluster, project, endless):
    Running(cluster, watches(project.watches), leader_elect=True)
    folder, processes = endless()
    lease = cluster.client.get(LEASE, "operator")
    cluster.client.patch(lease, {"spec": {"holderIdentity": "rival"}})

    assert_nothing_is_left(folder, processes)
    assert "cut short" in cluster.reconciles[0]["error"]


@pytest.mark.drill
def test_a_playbook_dies_with_a_killed_manager(cluster, project, endless, tmp_path):
    arguments = "run", project.watches, "--namespace", cluster.namespace
    options = {"kubeconfig": cluster.kubeconfig, "env": {"TMPDIR": tmp_path}}
    with Server(tmp_path / "home", *arguments, **options).serving() as server:
        folder, processes = endless()
        server.stop(signal.SIGKILL)
        assert_nothing_is_left(folder, processes)
