"""Restarting on a file system that is really full: a small tmpfs, in a mount namespace."""

import gzip
import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.command import REPOSITORY, Command

pytestmark = pytest.mark.drill  # It needs root, or unprivileged user namespaces.

AS_ROOT = os.geteuid() == 0
ConfigMap = Kind("v1", "ConfigMap")
OPERATOR = """
from pilothouse import Kind

ConfigMap = Kind("v1", "ConfigMap")

async def reconcile(request, client):
    obj = await client.get(ConfigMap, request.name, request.namespace)
    await client.patch(obj, {"data": {"seen": "yes"}})

async def validate(request, client): ...

def setup(manager):
    manager.add_controller("shelf", reconcile, kind=ConfigMap)
    manager.add_validator(ConfigMap, validate)  # so that a certificate is made and loaded
"""
# As on a machine with one disk, Python finds no other folder for its temporary files.
ON_ONE_DISK = """
import os, tempfile
tempfile._candidate_tempdir_list = lambda: [os.environ["TMPDIR"]]
from dashboard.cli import main
main()
"""


class Volume:
    def __init__(self, home, holder, cluster):
        self._home, self._cluster = home, cluster
        self.seen = Path(f"/proc/{holder.pid}/root{home}/volume")  # from outside the namespace
        user = ["--user", "--preserve-credentials"] * (not AS_ROOT)
        self._enter = [f"--target={holder.pid}", *user, "--mount", f"--wd={home}"]

    def command(self, *arguments):
        volume = self._home / "volume"
        env = {"TMPDIR": volume, "XDG_DATA_HOME": volume, "PILOTHOUSE_DATA_DIR": volume / "data"}
        words = (*self._enter, sys.executable, "-c", ON_ONE_DISK, *arguments)
        return Command(self._home, *words, env=env, executable="nsenter")

    def manage(self, *arguments, exit_statuses=(0,)):
        with self.command(*arguments) as command:
            assert command.wait() in exit_statuses, command.output
            return command.stdout

    @contextmanager
    def running(self, *options):
        cluster = self._cluster
        where = (f"--kubeconfig={cluster.kubeconfig}", f"--namespace={cluster.namespace}")
        listen = ("--listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0")
        with self.command("run", "shop.py", *where, *listen, *options) as run:
            eventually(
                lambda: run.process.poll() is not None or "is running" in run.stdout, timeout=120
            )
            assert run.process.poll() is None, run.output
            yield run
        assert "Traceback" not in run.output

    def fill(self):
        with (self.seen / "filler").open("ab", buffering=0) as file, suppress(OSError):
            while file.write(bytes(4096)):
                pass
        assert shutil.disk_usage(self.seen).free == 0

    def make_room(self):
        (self.seen / "filler").unlink()


@pytest.fixture
def volume(tmp_path, cluster):
    (tmp_path / "shop.py").write_text(OPERATOR)
    (tmp_path / "volume").mkdir()
    script = 'mount -t tmpfs -o size=32m volume "$0" && echo mounted && read -r _'
    unshare = ["unshare", "--mount", *["--map-root-user"] * (not AS_ROOT)]
    with subprocess.Popen(
        [*unshare, "sh", "-c", script, tmp_path / "volume"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Volume(tmp_path, holder, cluster)


def is_reconciled(cluster, name):
    return "data" in cluster.client.get(ConfigMap, name)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_it_restarts_with_its_pauses_and_stores_history_once_there_is_room(volume, cluster, ending):
    def pause(name):
        volume.manage("pause", "shelf", "-n", cluster.namespace, "--name", name, "--reason=why")

    def resume():
        volume.manage("resume", "shelf", "-n", cluster.namespace, "--name=resumed")

    with volume.running() as run:
        eventually(lambda: "shelf" in volume.manage("status", exit_statuses=(0, 3)), timeout=60)
        pause("held")
        pause("resumed")
        if ending == signal.SIGKILL:  # It leaves the pauses in SQLite's -wal file.
            resume()
        run.stop(ending)
        eventually(lambda: run.processes() == [])
    if ending == signal.SIGTERM:  # The manager's copy of the pauses knows nothing of this.
        resume()
    (volume.seen / "data/db.sqlite3-shm").write_bytes(b"")  # or its space would be reused
    volume.fill()
    for name in ("held", "resumed"):
        cluster.client.create(ConfigMap.new(name))

    with volume.running() as run:
        eventually(lambda: is_reconciled(cluster, "resumed"), timeout=60)
        cluster.client.create(ConfigMap.new("later"))
        eventually(lambda: is_reconciled(cluster, "later"))
        assert not is_reconciled(cluster, "held")
        eventually(lambda: "disk is full" in run.stderr)

        volume.make_room()
        eventually(lambda: "later" in volume.manage("history"), timeout=60)
        assert not is_reconciled(cluster, "held")
        volume.manage("resume", "shelf", "--all")
        eventually(lambda: is_reconciled(cluster, "held"))
        assert run.stop() == 0


def test_the_verdict_names_a_disk_that_fills_while_it_runs(volume, cluster):
    def status():
        return volume.manage("status", exit_statuses=(0, 3))

    def write_until_it_says_so():
        cluster.client.create(ConfigMap.new(f"more-{next(numbers)}"))
        said = status()
        assert "disk is full" in said
        return said

    numbers = itertools.count()
    with volume.running() as run:
        eventually(lambda: "shelf" in status(), timeout=60)
        volume.fill()
        said = eventually(write_until_it_says_so, timeout=90)
        assert "silent" not in said
        volume.make_room()
        eventually(lambda: "disk is full" not in status(), timeout=60)
        assert run.stop() == 0


def test_an_upgrade_that_has_no_room_to_migrate_keeps_its_pauses(volume, cluster):
    """That release kept no copy of the pauses. Its one pause is on the namespace `frozen`."""
    cluster.client.apply(Kind("v1", "Namespace", namespaced=False).new("frozen"))
    held = cluster.client.create(ConfigMap.new(cluster.namespace, "frozen"))
    released = REPOSITORY / "tests/upgrade/releases/bca92ec/sqlite"
    (data := volume.seen / "data").mkdir(mode=0o700)
    (data / "redis").mkdir(mode=0o700)
    (data / "db.sqlite3").write_bytes(gzip.decompress((released / "db.sqlite3.gz").read_bytes()))
    shutil.copy(released / "secret.key", data)
    volume.fill()
    with volume.running("--namespace=frozen") as run:
        cluster.client.create(ConfigMap.new("free"))
        eventually(lambda: is_reconciled(cluster, "free"), timeout=60)
        assert "Running without history until there is space" in run.stderr

        volume.make_room()
        eventually(lambda: "The database is ready" in run.stderr, timeout=90)
        eventually(lambda: "free" in volume.manage("history"), timeout=60)
    assert cluster.client.get(ConfigMap, cluster.namespace, "frozen") == held
