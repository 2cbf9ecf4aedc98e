"""A kind for the tests of Ansible operators, and its entry in a watches file."""

from pathlib import Path

from pilothouse import Kind

CRD = Path(__file__).parents[1] / "pilothouse/ansible/crd.yaml"
Probe = Kind("ansible-tests.example.com/v1", "Probe")
ConfigMap = Kind("v1", "ConfigMap")
ANNOTATIONS = "ansible.sdk.operatorframework.io"


def entry(*lines, runs="role: probe"):
    """Four lines, and then those given."""
    first = "- group: ansible-tests.example.com", "version: v1", "kind: Probe", runs
    return "\n  ".join([*first, *lines]) + "\n"


def conditions(obj):
    return {condition["type"]: condition for condition in obj["status"]["conditions"]}
