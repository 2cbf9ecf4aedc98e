"""What the storage benchmarks run against: a database, Redis and a worker, as `run` starts them."""

import argparse
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import psutil

from dashboard.hosting.environment import set_up_django
from dashboard.hosting.worker import supervised_worker
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.redis import RedisServer

if TYPE_CHECKING:  # it imports models, so Django has to be set up first
    from benchmarks.feeder import Feeder


class Site(NamedTuple):
    folder: DataFolder
    feeder: "Feeder"
    worker: psutil.Process


def cpu_seconds(process: psutil.Process) -> float:
    times = process.cpu_times()
    return float(times.user + times.system)


def options(description: str | None, *, records: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--database", choices=["sqlite", "postgres"], default="sqlite")
    parser.add_argument(
        "--records",
        type=int,
        default=records,
        help="reconciles stored beforehand, with a fifth as many admissions (default: %(default)s)",
    )
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep and reuse the data here")
    return parser


@contextmanager
def site(database: str, records: int, keep: Path | None) -> Iterator[Site]:
    for name in [name for name in os.environ if name.startswith("PILOTHOUSE_")]:
        if name.endswith(("_URL", "_RETENTION", "_TOKEN", "_KEY")):
            del os.environ[name]  # never the user's own database
    with ExitStack() as stack:
        home = keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder = DataFolder(home / f"{database}-{records}")
        folder.create()
        if database == "postgres":
            from tests.support.postgres import PostgresServer

            kept = Path(f"{folder.path}-server") if keep else None
            postgres = stack.enter_context(PostgresServer(keep=kept, shared_buffers="512MB"))
            os.environ["PILOTHOUSE_DATABASE_URL"] = postgres.url
        redis = stack.enter_context(RedisServer(folder.path / "redis"))
        set_up_django(folder, redis_url=redis.url)

        from benchmarks.feeder import Feeder
        from dashboard.hosting.database import prepare

        prepare(folder)
        feeder = Feeder()
        feeder.fill(records)
        worker = supervised_worker(folder, "text")
        stack.callback(worker.stop)
        worker.start()
        feeder.ship(feeder.records(1))
        feeder.drain()
        yield Site(folder, feeder, psutil.Process(worker.pid))
