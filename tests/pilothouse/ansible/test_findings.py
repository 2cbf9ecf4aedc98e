"""How the failures of playbooks are grouped into findings."""

import pytest

from pilothouse.ansible import watches
from tests.support.ansible import Probe, entry
from tests.support.findings import findings, raised
from tests.support.manager_fixtures import *  # noqa: F403

TASKS = """
- name: "Reach {{ host }}"
  fail: {msg: "{{ host }} does not answer"}
  when: host is defined
- {name: Check the host, fail: {msg: No host is given}}
"""


@pytest.mark.drill
def test_failures_of_one_task_are_one_finding(probes, project, start):
    project.write("roles/probe/tasks/main.yml", TASKS)
    for name, spec in {"a": {"host": "ash"}, "b": {"host": "birch"}, "c": {}}.items():
        probes.client.create(Probe.new(name, spec=spec))
    running = start(watches(project.write("watches.yaml", entry())))

    raised(running, "failing", "ash does not answer", count=2, timeout=180)
    raised(running, "failing", "No host is given", count=1, timeout=180)
    assert len(findings(running, "failing")) == 2
