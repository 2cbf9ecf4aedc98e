from pilothouse.ansible import watches
from pilothouse.testing import eventually
from tests.support.ansible import ConfigMap, Probe, conditions, entry
from tests.support.canaries import let_through, resume
from tests.support.manager_fixtures import *  # noqa: F403

TASKS = """
- kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: settings, namespace: "{{ ansible_operator_meta.namespace }}"}
"""


def test_a_playbook_that_the_canary_stops_has_not_failed(probes, project, start, monkeypatch):
    monkeypatch.setattr("pilothouse.controller.canary._ANSWER_TIMEOUT", 60)
    project.write("roles/probe/tasks/main.yml", TASKS)
    client = probes.client
    client.create(Probe.new("a"))
    running = start(watches(project.write("watches.yaml", entry())), canary=1)

    controller = let_through(running, "another", waiting=1)
    (stopped,) = eventually(lambda: probes.reconciles, timeout=60)
    assert (stopped["outcome"], stopped["error"]) == ("requeue", "")
    assert "Failure" not in conditions(client.get(Probe, "a"))
    assert client.list(ConfigMap, probes.namespace) == []

    resume(running, controller)
    eventually(lambda: client.get(ConfigMap, "settings"), timeout=60)
