"""Deploys a bad release of the example `sites`, so that the demo has a canary's pause to show."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from django.db import connection

from controllers_app.models import CodeRevision, Start
from dashboard.collection.bridge import Bridge
from pilothouse.cli.loader import load_manager
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents
from pilothouse.local.data_folder import DataFolder
from pilothouse.registry.manager import Manager
from pilothouse.runtime import ManagerThread, Options

OPERATOR = "sites"
CANARY = 3


@contextmanager
def bad_deploy(example: Path, cluster: ClusterConfig, demo_folder: DataFolder) -> Iterator[None]:
    """Run the first release until its objects have been judged, and then the second one."""
    # A manager assumes that another manager with the same data folder is its predecessor, so this
    # operator gets a folder of its own.
    folder = DataFolder(demo_folder.path / OPERATOR)
    folder.create()
    documents, stopping = read_documents([example]), threading.Event()
    first, second = (load_manager([str(example / f)], name=OPERATOR) for f in ("v1.py", "v2.py"))

    def deploy() -> None:
        if not CodeRevision.objects.filter(operator__name=OPERATOR, name="v2").exists():
            options = Options(
                cluster=cluster, revision="v1", documents=documents, await_pauses=True
            )
            with _running(first, options, folder):
                while not (_is_judged() or stopping.wait(0.5)):
                    pass
        connection.close()
        if not stopping.is_set():
            options = Options(cluster=cluster, revision="v2", canary=CANARY, await_pauses=True)
            with _running(second, options, folder):
                stopping.wait()

    thread = threading.Thread(target=deploy, name="bad-deploy", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        thread.join(30)


def _is_judged() -> bool:
    """Return whether the dashboard has the health of the first release's objects."""
    starts = Start.objects.filter(operator__name=OPERATOR)
    return any(sum((start.last_health or {}).values()) for start in starts)


@contextmanager
def _running(manager: Manager, options: Options, folder: DataFolder) -> Iterator[None]:
    bridge = Bridge(folder)
    thread = ManagerThread(manager, options, bridge.sink)
    with ExitStack() as stack:
        stack.callback(bridge.stop)
        stack.callback(thread.stop)
        thread.start()
        bridge.start(thread)
        yield
