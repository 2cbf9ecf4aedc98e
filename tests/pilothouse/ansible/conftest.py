import os
import textwrap

import pytest

from pilothouse.cli.loader import load_manager
from tests.support.ansible import CRD


class Project:
    """An operator's folder, which is not the working folder."""

    def __init__(self, root):
        self.root = root
        self.watches = root / "watches.yaml"
        self.write("roles/probe/tasks/main.yml", "[]")

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def load(self, text, **options):
        return load_manager([str(self.write("watches.yaml", text))], name="test", **options)

    def entry(self, text):
        (controller,) = self.load(text).registry.controllers
        return controller.reconcile.entry


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANSIBLE_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ANSIBLE_GATHERING", "explicit")  # saves a second a run
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return Project(tmp_path / "operator")


@pytest.fixture
def probes(cluster):
    """The cluster, serving the kind Probe."""
    cluster.apply(CRD)
    return cluster
