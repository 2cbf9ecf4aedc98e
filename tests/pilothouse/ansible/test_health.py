"""The health of objects that a role reconciles."""

from pilothouse.ansible import watches
from pilothouse.testing import eventually
from tests.support.ansible import ConfigMap, Probe, entry
from tests.support.health import becomes, health_of
from tests.support.manager_fixtures import *  # noqa: F403

TASKS = """
- when: wanted
  kubernetes.core.k8s:
    definition:
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: settings, namespace: "{{ ansible_operator_meta.namespace }}"}
"""


def test_a_child_is_missed_only_while_the_spec_wants_it(probes, project, start):
    project.write("roles/probe/tasks/main.yml", TASKS)
    client = probes.client
    probe = client.create(Probe.new("a", spec={"wanted": True}))
    running = start(watches(project.write("watches.yaml", entry("watchDependentResources: false"))))
    eventually(lambda: probes.reconciles, timeout=60)
    client.delete(client.get(ConfigMap, "settings"))
    becomes(running, "degraded", "child-missing", kind=Probe)

    client.patch(probe, {"spec": {"wanted": False}})
    eventually(lambda: len(probes.reconciles) >= 2, timeout=60)
    becomes(running, "healthy", kind=Probe)
    assert health_of(running, kind=Probe)["last_edit"]["paths"] == ["spec.wanted"]
