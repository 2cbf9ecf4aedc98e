"""The permissions that the roles need.

`pilothouse manifests` cannot infer them from the watches.
"""

from pilothouse import Kind, Manager


def setup(manager: Manager) -> None:
    # Ansible's module reads an object before it writes it. The manager then lists and watches the
    # object's kind, because the object is a dependent.
    manager.allow(Kind("v1", "ConfigMap"), "get", "list", "watch", "create", "patch")
