"""What the roles touch, which `pilothouse manifests` cannot tell from the watches file."""

from pilothouse import Kind, Manager


def setup(manager: Manager) -> None:
    # The module reads before it writes, and a dependent's kind is then listed and watched.
    manager.allow(Kind("v1", "ConfigMap"), "get", "list", "watch", "create", "patch")
