"""The main loop of `run`, which starts components, checks them, and stops them in reverse order."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

from pilothouse.cli import banner
from pilothouse.cli.conflicts import summarize
from pilothouse.cli.signals import Signals
from pilothouse.cli.startup import Operator
from pilothouse.client.blocking import connect
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.files import write_private
from pilothouse.local.programs import program
from pilothouse.reports.records import Sink
from pilothouse.runtime import ManagerStopped, ManagerThread
from pilothouse.webhook.configurations import KINDS, configuration_name

if TYPE_CHECKING:
    from pilothouse.local.control_plane import ControlPlane

logger = logging.getLogger(__name__)

# How many seconds the banner waits for a cluster that does not answer.
CLUSTER_WAIT = 10
LOCAL_CLUSTER_WAIT = 120
RELOAD_GRACE = 5  # How many seconds the running reconciles get to finish before a reload.


class Host:
    def __init__(self) -> None:
        self.stack = ExitStack()  # Each component adds its own cleanup.
        self.checks: list[Callable[[], None]] = []  # Each raises if its component has failed.
        self.rows: list[banner.Row] = []
        self.thread: ManagerThread | None = None
        self.signals = Signals()
        # Signals interrupt only the main thread. On another thread, `run` polls this function to
        # learn when to stop.
        self.should_stop: Callable[[], bool] = lambda: False
        # This stack holds the data folder's lock and the local cluster. It is closed last, because
        # a script still needs both after the manager has stopped.
        self._process_stack = ExitStack()
        self._is_locked = False
        self._plane: ControlPlane | None = None

    def serve(self, start: Callable[["Host"], object], log_format: str) -> None:
        """Call `start` to start the components, and run until a signal arrives or a check fails."""
        self.signals.install()
        with self._process_stack:
            self.run(start, log_format)

    def run(self, start: Callable[["Host"], object], log_format: str) -> None:
        """Start the components and run, as `serve` does, but on any thread.

        This installs no signal handlers, and leaves the local cluster running until `close`.
        """
        with self.stack:
            try:
                self._stop_if_asked()
                start(self)
                banner.show(self.rows, log_format)
                while True:
                    for check in [*self.checks, self._stop_if_asked]:
                        check()
                    time.sleep(0.5)
            except KeyboardInterrupt:
                banner.say_stopping()
            finally:
                if threading.current_thread() is threading.main_thread():
                    self.signals.stopping = True

    def close(self) -> None:
        self._process_stack.close()

    def _stop_if_asked(self) -> None:
        if self.should_stop():
            raise KeyboardInterrupt

    def lock(self, folder: DataFolder) -> None:
        """Keep other processes out of the data folder until this one ends."""
        if not self._is_locked:
            folder.create()
            self._process_stack.enter_context(folder.exclusive())
            self._is_locked = True

    def start_local_cluster(self, folder: DataFolder) -> ClusterConfig:
        """Start the local cluster before the manager, and wait until the cluster answers."""
        self.lock(folder)
        cluster = self.launch_local_cluster(folder)
        assert self._plane
        self._plane.wait_ready()
        _remove_dead_webhooks(cluster)
        return cluster

    def launch_local_cluster(self, folder: DataFolder) -> ClusterConfig:
        """Start the local cluster without waiting for it, and return its configuration."""
        from pilothouse.local.control_plane import ControlPlane  # This loads cryptography.

        if self._plane:
            return ClusterConfig.load(folder.kubeconfig)
        programs = program("kubectl").parent
        self._plane = plane = ControlPlane(folder.cluster, durable=True)
        write_private(folder.kubeconfig, plane.kubeconfig.read_text())
        self._process_stack.callback(plane.stop)
        plane.launch()
        self.rows.append(("kubectl", f"export KUBECONFIG={banner.quote(folder.kubeconfig)}"))
        self.rows.append(("", f"export PATH={banner.quote(programs)}:$PATH"))
        return ClusterConfig.load(folder.kubeconfig)

    def start_manager(
        self,
        operator: Operator,
        cluster: ClusterConfig,
        on_start: Callable[[ManagerThread], None],
        sink: Sink | None = None,
    ) -> None:
        """Start the manager. With a dashboard's `sink`, controllers wait until pauses are read.

        `on_start` is called again at each reload, after the previous manager has stopped.
        """
        if plane := self._plane:
            plane.wait_ready()
            _remove_dead_webhooks(cluster)
        if operator.is_traced:
            from pilothouse.tracing.export import exporting  # This loads the OpenTelemetry SDK.

            self.stack.enter_context(exporting(operator.manager.name))
        self.stack.callback(lambda: self.thread.stop() if self.thread else None)
        launch = partial(self._launch, cluster=cluster, on_start=on_start, sink=sink)
        if operator.sources:
            from pilothouse.cli.reloading import Reloader  # This loads watchfiles.

            reloader = Reloader(operator.sources, cluster, partial(self._restart, launch))
            self.stack.enter_context(reloader.watching())
            self.checks.append(reloader.poll)
        self.checks.append(lambda: _check_manager(self.thread) if self.thread else None)
        self.rows[:0] = launch(operator)

    def _launch(
        self,
        operator: Operator,
        cluster: ClusterConfig,
        on_start: Callable[[ManagerThread], None],
        sink: Sink | None,
    ) -> list[banner.Row]:
        options = operator.options(cluster=cluster, await_pauses=sink is not None)
        self.thread = thread = ManagerThread(operator.manager, options, sink or (lambda _: None))
        self.signals.stop_now = lambda: thread.stop(grace=0)
        thread.start()
        on_start(thread)

        problem = _await_cluster(thread, self._stop_if_asked, local=self._plane is not None)
        if self._plane and options.documents:
            self._plane.discover_kinds()
        return [
            ("Operator", f"{thread.operator}: {summarize(operator.manager.registry.describe())}"),
            ("Cluster", f"{cluster.server} {problem or ''}".strip()),
            *([("Observing", ", ".join(map(str, options.observed)))] if options.observed else []),
            *(("Scraping", f"{each.name} at {each.shown_url}") for each in options.scraped),
        ]

    def _restart(self, launch: Callable[[Operator], list[banner.Row]], operator: Operator) -> None:
        if self.thread:
            self.thread.stop(RELOAD_GRACE)
        try:
            logger.info("Reloaded %s", launch(operator)[0][1])
        except StartupError as error:
            self.thread = None
            logger.error("%s\nThe operator is not running. Waiting for the next save.", error)


def _remove_dead_webhooks(local_cluster: ClusterConfig) -> None:
    """Delete the webhook configurations that a killed operator left behind.

    No server answers their calls, so they would make the API server refuse writes.
    """
    with connect(local_cluster) as client:
        for kind in KINDS.values():
            for configuration in client.list(kind):
                if configuration["metadata"]["name"].endswith(configuration_name("")):
                    client.delete(configuration)


def _check_manager(thread: ManagerThread) -> None:
    if (failure := thread.failure) is not None:
        if isinstance(failure, StartupError):
            raise failure
        logger.error("The manager failed", exc_info=failure)
        raise StartupError(f"The manager stopped by itself: {failure!r}")


def _await_cluster(
    thread: ManagerThread, stop_if_asked: Callable[[], None], *, local: bool
) -> str | None:
    """Wait until the manager is ready. Return None, or the reason why it is not ready."""
    deadline = time.monotonic() + (LOCAL_CLUSTER_WAIT if local else CLUSTER_WAIT)
    while not thread.wait_ready(0.2):
        _check_manager(thread)
        stop_if_asked()
        with suppress(TimeoutError, ManagerStopped):
            cluster = thread.snapshot()["cluster"]
            if cluster["reachable"] is False and not local:
                return f"cannot be reached, still trying: {cluster['detail']}"
        if time.monotonic() > deadline:
            return "is not ready yet, still trying"
    return None
