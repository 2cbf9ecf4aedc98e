"""Launching each contender, and metering its whole process tree."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from benchmarks.arena import PATIENCE, Arena

CONTENDERS = Path(__file__).with_name("contenders")
MIB = 2**20


class Tree:
    """Memory is the sum of resident sets, so pages that processes share count for each."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self.launched_at = time.monotonic()
        self.process, self.peak = process, 0
        self._root = psutil.Process(process.pid)

    def _processes(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]

    def cpu(self) -> float:
        return sum(sum(process.cpu_times()[:4]) for process in self._processes())

    def memory(self) -> int:
        return sum(process.memory_info().rss for process in self._processes())

    async def until_idle(self) -> None:
        """Until it uses under a fifth of a core."""
        before = -1.0
        while self.cpu() - before > 0.05:
            before = self.cpu()
            await asyncio.sleep(0.25)

    def sample(self, stop: threading.Event) -> None:
        while not stop.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                self.peak = max(self.peak, self.memory())


@contextmanager
def launched(arena: Arena, command: Sequence[object], env: Mapping[str, str]) -> Iterator[Tree]:
    outside = ("PILOTHOUSE_DATABASE_URL", "PILOTHOUSE_REDIS_URL")
    inherited = {name: value for name, value in os.environ.items() if name not in outside}
    log, stop = arena.folder / "contender.log", threading.Event()
    cluster = json.dumps(yaml.safe_load(arena.kubeconfig.read_text()))  # the floor reads no YAML
    with log.open("wb") as output:
        process = subprocess.Popen(
            [str(word) for word in command],
            env={**inherited, "KUBECONFIG": str(arena.kubeconfig), "CLUSTER": cluster, **env},
            stdout=output,
            stderr=output,
        )
    tree = Tree(process)
    threading.Thread(target=tree.sample, args=[stop], daemon=True).start()
    try:
        yield tree
    except BaseException:
        print(log.read_text()[-3000:], file=sys.stderr)
        raise
    finally:
        stop.set()
        process.kill()
        process.wait()


def installed(name: str) -> Path:
    """As a user has it: compiled, and with none of our development libraries to be charged for."""
    program = Path(sys.prefix, "bench", name, "bin", name)
    if not program.exists():
        raise SystemExit(f"{program} is missing. `make bench-install` installs it.")
    return program


def pilothouse(
    arena: Arena,
    *options: object,
    file: str = "with_pilothouse.py",
    setup: str = "setup",
    dashboard: bool = True,
) -> list[object]:
    # A copy, because loading it from here would put this checkout on the import path.
    operator = shutil.copy(CONTENDERS / file, arena.folder)
    served = ["--listen=127.0.0.1:0", f"--data-dir={arena.folder / 'data'}"]
    where = served if dashboard else ["--no-dashboard"]
    return [installed("pilothouse"), "run", f"{operator}:{setup}", *where, *options]


def kopf_under_pilothouse(arena: Arena) -> list[object]:
    handlers = shutil.copy(CONTENDERS / "with_kopf.py", arena.folder)
    served = ["--listen=127.0.0.1:0", f"--data-dir={arena.folder / 'data'}"]
    return [installed("pilothouse"), "run", handlers, *served]


def kopf(style: str) -> list[object]:
    quiet = ["--quiet"] if "tuned" in style else []
    handlers = CONTENDERS / "with_kopf.py"
    return [installed("kopf"), "run", "--standalone", "--all-namespaces", *quiet, handlers]


def floor() -> list[object]:
    return [installed("pilothouse").with_name("python"), CONTENDERS / "floor.py"]


async def all_stored(arena: Arena, table: str = "controllers_app_reconcile") -> int:
    """Wait until a heartbeat from now on says that no record is waiting, and count the rows."""
    state = "SELECT last_seen, records_pending, records_dropped FROM controllers_app_manager"
    with closing(sqlite3.connect(arena.folder / "data/db.sqlite3", timeout=60)) as database:
        before, _, _ = database.execute(state).fetchone()
        async with asyncio.timeout(PATIENCE):
            while (row := database.execute(state).fetchone())[0] == before or row[1]:  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        if row[2]:
            raise SystemExit(f"{row[2]} records were dropped, so this run does not count.")
        return int(database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
