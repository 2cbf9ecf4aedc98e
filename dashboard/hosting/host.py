"""Starts the parts of a plan, keeps them until told to stop, and stops them in reverse."""

import logging
import socket
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING

from dashboard.hosting import banner
from dashboard.hosting.database import OutsideDatabase, prepare_embedded
from dashboard.hosting.environment import has_outside_database, has_outside_redis, set_up_django
from dashboard.hosting.plan import Operator, Plan
from dashboard.hosting.worker import supervised_worker
from pilothouse.cli.signals import Signals
from pilothouse.client.blocking import connect
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.files import write_private
from pilothouse.local.programs import program
from pilothouse.local.redis import RedisServer
from pilothouse.runtime import ManagerStopped, ManagerThread
from pilothouse.webhook.configurations import KINDS, configuration_name

if TYPE_CHECKING:
    from pilothouse.local.control_plane import ControlPlane

logger = logging.getLogger(__name__)

# How long to hold the banner back for a cluster that neither answers nor refuses.
CLUSTER_PATIENCE = 10
LOCAL_CLUSTER_PATIENCE = 120

Companion = Callable[[ClusterConfig], AbstractContextManager[object]]


def serve(make_plan: Callable[[], Plan], companion: Companion | None = None) -> None:
    """Run until a signal comes. `companion` is entered once the manager is ready."""
    signals = Signals()
    signals.install()
    with ExitStack() as stack:
        try:
            host = Host(make_plan(), stack, signals)
            host.start(companion)
            host.watch()
        except KeyboardInterrupt:
            banner.say_stopping()
        finally:
            signals.stopping = True


class Host:
    """Each part puts its own ending on `stack`, which fixes the order of shutdown."""

    def __init__(self, plan: Plan, stack: ExitStack, signals: Signals) -> None:
        self._plan = plan
        self._stack = stack
        self._signals = signals
        self._checks: list[Callable[[], None]] = []
        self._summary = banner.Summary(plan.folder, plan.notes)

    def start(self, companion: Companion | None) -> None:
        plan = self._plan
        embedded_redis = plan.operator is not None and not has_outside_redis()
        plan.folder.create()
        # Web and worker replicas on an outside database keep nothing here that they cannot share.
        if plan.operator or not has_outside_database():
            self._stack.enter_context(plan.folder.exclusive())
        listener = self._claim_ports()
        redis = RedisServer(plan.folder.path / "redis") if embedded_redis else None
        if redis:
            self._stack.callback(redis.stop)
        redis_url = redis.url if redis else None
        set_up_django(plan.folder, listen_url=self._summary.url, redis_url=redis_url)

        # The input is good. The slowest parts start first, and the rest while they warm up.
        if plan.local_cluster:
            self._summary.kubectl = program("kubectl")
        if redis:
            redis.launch()
        plane = self._launch_local_cluster() if plan.local_cluster else None
        if redis:
            redis.wait_ready()
        if plan.worker:
            worker = supervised_worker(plan.folder, plan.log_format)
            self._stack.callback(worker.stop)
            worker.start()
        self._prepare_database()
        plan.folder.remember(self._summary.url)
        if listener:
            self._start_web(listener)
        if plan.operator:
            self._start_operator(plan.operator, plane, companion)
        banner.show(self._summary, plan.log_format)

    def watch(self) -> None:
        while True:
            for check in self._checks:
                check()
            time.sleep(0.5)

    def _claim_ports(self) -> socket.socket | None:
        """Bind the dashboard's port, and try the manager's, which it binds itself later."""
        listener = None
        if address := self._plan.listen:
            listener = self._stack.enter_context(address.listen("--listen"))
            self._summary.url = _url(address.host, listener.getsockname()[1])
        if operator := self._plan.operator:
            with ExitStack() as probes:
                for option, address in operator.addresses.items():
                    probes.enter_context(address.listen(option))
        return listener

    def _launch_local_cluster(self) -> "ControlPlane":
        from pilothouse.local.control_plane import ControlPlane  # it loads cryptography

        folder = self._plan.folder
        plane = ControlPlane(folder.path / "cluster", durable=True)
        write_private(folder.kubeconfig, plane.kubeconfig.read_text())
        self._stack.callback(plane.stop)
        plane.launch()
        return plane

    def _prepare_database(self) -> None:
        if has_outside_database():
            database = OutsideDatabase(self._plan.folder)
            self._stack.callback(database.stop)
            self._checks.append(database.check)
            database.start()
            self._summary.database_ready = database.ready
        else:
            prepare_embedded(self._plan.folder)

    def _start_web(self, listener: socket.socket) -> None:
        from dashboard.hosting.web import WebServer

        web = WebServer(listener)
        self._stack.callback(web.stop)
        self._checks.append(web.check)
        web.start()

    def _start_operator(
        self, operator: Operator, plane: "ControlPlane | None", companion: Companion | None
    ) -> None:
        from dashboard.collection.bridge import Bridge

        cluster = operator.cluster or ClusterConfig.load(self._plan.folder.kubeconfig)
        if plane:
            plane.wait_ready()
            _remove_dead_webhooks(cluster)
        options = operator.options(cluster=cluster, await_pauses=True)
        bridge = Bridge()
        thread = ManagerThread(operator.manager, options, bridge.sink)
        # The bridge outlasts the manager, to ship the records of its last runs.
        bridge_ending = self._stack.enter_context(ExitStack())
        self._stack.callback(thread.stop)
        self._signals.hurry = lambda: thread.stop(grace=0)
        self._checks.append(lambda: _check_manager(thread))
        thread.start()
        bridge.start(thread)
        bridge_ending.callback(bridge.stop)

        self._summary.operator = thread.operator
        self._summary.registry = operator.manager.registry.describe()
        self._summary.server = cluster.server
        self._summary.cluster_problem = _await_cluster(thread, local=plane is not None)
        if plane and options.documents:
            plane.discover_kinds()
        if companion:
            self._stack.enter_context(companion(cluster))


def _url(host: str, port: int) -> str:
    reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://{Address(reachable, port)}"


def _remove_dead_webhooks(local_cluster: ClusterConfig) -> None:
    """Those of an operator that was killed would refuse every write that they cover."""
    with connect(local_cluster) as client:
        for kind in KINDS.values():
            for configuration in client.list(kind):
                if configuration["metadata"]["name"].endswith(configuration_name("")):
                    client.delete(configuration)


def _check_manager(thread: ManagerThread) -> None:
    if failure := thread.failure:
        if isinstance(failure, StartupError):
            raise failure
        logger.error("The manager failed", exc_info=failure)
        raise StartupError(f"The manager stopped by itself: {failure!r}")


def _await_cluster(thread: ManagerThread, *, local: bool) -> str | None:
    """Wait until the manager is ready, or say what keeps it."""
    deadline = time.monotonic() + (LOCAL_CLUSTER_PATIENCE if local else CLUSTER_PATIENCE)
    while not thread.wait_ready(0.2):
        _check_manager(thread)
        with suppress(TimeoutError, ManagerStopped):
            cluster = thread.snapshot()["cluster"]
            if cluster["reachable"] is False and not local:
                return f"cannot be reached, still trying: {cluster['detail']}"
        if time.monotonic() > deadline:
            return "is not ready yet, still trying"
    return None
