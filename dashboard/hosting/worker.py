"""The Celery worker that stores history: `python -m dashboard.hosting.worker FORMAT LEVEL...`."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from dashboard.hosting.environment import SETTINGS
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.process import Supervised, python_module


def supervised_worker(
    folder: DataFolder, log_format: str, levels: Sequence[str] = ()
) -> Supervised:
    argv, env = python_module("dashboard.hosting.worker", log_format, *levels)
    # These variables belong to the operator's own Celery app or Django project, if it has one.
    env = {name: value for name, value in env.items() if not name.startswith("CELERY_")}
    env["DJANGO_SETTINGS_MODULE"] = SETTINGS
    return Supervised("worker", argv, env=env, log=folder.path / "worker.log", echo=_echo)


def _echo(line: bytes) -> None:
    with suppress(OSError):  # The terminal may have closed.
        os.write(sys.stderr.fileno(), line)


def main(log_format: str, *levels: str) -> None:
    # Discard standard output. Celery prints its shutdown message there without the logging module,
    # which would corrupt a JSON log.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    import django

    django.setup()  # This comes before chdir, because the settings may hold a relative path.
    # Celery imports from the working folder, where a user's redis.py would shadow the library.
    os.chdir("/")

    from dashboard.celery import app
    from dashboard.database.connections import close_failed_openings, refuse_new_file
    from dashboard.hosting.worker_log import configure_worker_log

    close_failed_openings()
    refuse_new_file()

    configure_worker_log(app, log_format, levels)
    worker = app.Worker(
        pool_cls="solo",
        concurrency=1,
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    # A batch is thousands of small objects with no reference cycles, so frequent garbage collection
    # only wastes time.
    gc.set_threshold(20_000)
    gc.freeze()
    worker.start()
    sys.exit(worker.exitcode)


if __name__ == "__main__":
    main(*sys.argv[1:])
