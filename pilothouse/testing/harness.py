"""Defines `Cluster`, which the `cluster` fixture gives to a test."""

import logging
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pilothouse.client.blocking import run_with, standalone
from pilothouse.client.connection import Connection
from pilothouse.client.journal import identity
from pilothouse.client.patches import timestamp
from pilothouse.handlers.tracebacks import direct_cause
from pilothouse.inputs import clock
from pilothouse.inputs.address import Address
from pilothouse.inputs.durations import Duration, seconds
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind, Object, Typed, as_object
from pilothouse.registry.crds import CRD
from pilothouse.registry.manager import Manager
from pilothouse.reports.records import AdmissionRecord, ReconcileRecord, Record
from pilothouse.reports.snapshot import Conflict
from pilothouse.runtime import ManagerStopped, ManagerThread, Options
from pilothouse.runtime.lifespans import LifespanFailed
from pilothouse.runtime.setup import split_foundations, wait_until_served, with_crds
from pilothouse.testing import explaining, idempotence
from pilothouse.testing.accounts import Accounts
from pilothouse.testing.detector_clock import AdvancingClock
from pilothouse.testing.failures import Failure, FailureLog
from pilothouse.testing.findings import OpenFinding, catch_up, open_findings
from pilothouse.testing.settling import eventually, progress_of
from pilothouse.testing.stored_changes import Baseline

if TYPE_CHECKING:
    from pilothouse.local.control_plane import ControlPlane
    from pilothouse.runtime.runtime import Runtime

log = logging.getLogger("pilothouse.testing")

_FIELD_MANAGER = "test"


class Cluster:
    """A real cluster, and a namespace in it. The test's objects are removed afterwards.

    CRDs and namespaces stay, because they are slow to remove and later tests want them again.
    """

    def __init__(self, plane: "ControlPlane") -> None:
        self.kubeconfig = plane.kubeconfig
        self.namespace = f"test-{uuid.uuid4().hex[:10]}"
        self.reconciles: list[ReconcileRecord] = []
        self.admissions: list[AdmissionRecord] = []
        self.conflicts: list[Conflict] = []
        self._plane = plane
        self._config = replace(ClusterConfig.load(plane.kubeconfig), namespace=self.namespace)
        self._connection = Connection(self._config)
        self._threads: list[ManagerThread] = []
        self._kinds: set[Kind] = set()
        self._converted: dict[Kind, Kind] = {}  # Maps each converted version to its hub version.
        self._operators: set[str] = set()
        self._failures = FailureLog()
        self._last_runs: dict[tuple[str, Key], ReconcileRecord] = {}  # By controller and object.
        self._detector_clock = AdvancingClock()
        self._began = timestamp()
        # This client is an administrator. Its default namespace is the test's own.
        self.client = standalone(self._connection, _FIELD_MANAGER)
        self.client.create(NAMESPACE.new(self.namespace))
        self._accounts = Accounts(self.client, self.namespace)

    def apply(self, *paths: str | Path) -> list[Object]:
        """Apply manifest files or folders, CRDs first, and return the stored objects."""
        foundations, others = split_foundations(read_documents(map(Path, paths)))
        crds = [document for document in foundations if Kind.of(document.obj) == CRD]
        known = self._known_crds() if crds else set()
        stored = [self.client.apply(document.obj) for document in foundations]
        run_with(self.client, lambda client: wait_until_served(client, crds))
        if any(Kind.of(obj) == CRD and obj["metadata"]["uid"] not in known for obj in stored):
            self._plane.discover_kinds()
        return stored + [self.client.apply(document.obj) for document in others]

    def run(
        self,
        *setups: Callable[[Manager], object],
        name: str = "operator",
        feature_gates: Mapping[str, bool] | None = None,
        namespaces: Sequence[str] | None = None,
        restricted: bool = False,
    ) -> None:
        """Start a manager until `stop` or the test's end, with its CRDs and webhooks installed.

        It watches the test's namespace, or `namespaces`; an empty list watches all. With
        `restricted`, it has only the permissions that `pilothouse manifests` would give it,
        with each of `namespaces` as a `--watch-namespace`.
        """
        manager = Manager(name, feature_gates=feature_gates)
        for setup in setups:
            setup(manager)
        self.conflicts += manager.registry.conflicts()
        config = self._config
        if restricted:
            token = self._accounts.token(manager, namespaces or ())
            config = replace(config, user={"token": token})
        options = Options(
            cluster=config,
            admin=self._config,
            namespaces=[self.namespace] if namespaces is None else namespaces,
            documents=with_crds(manager.registry, ()),
            kopf_arguments={"standalone": True} if restricted else {},
            webhook_listen=Address("127.0.0.1", 0),
            install_webhooks=bool(manager.registry.describe()["webhooks"]),
            clock=self._detector_clock,
        )
        known = self._known_crds() if options.documents else set()
        self._converted.update((each.old, each.hub) for each in manager.registry.conversions)
        try:
            thread = self._start(manager, options)
            thread.wait_ready(60)
            eventually(lambda: _has_listed(thread), what="the manager's first lists")
        except LifespanFailed as failure:
            raise direct_cause(failure) from None
        if options.documents and self._known_crds() != known:
            self._plane.discover_kinds()

    def advance(
        self, duration: Duration, *, timeout: float = 30, allow_failures: bool = False
    ) -> None:
        """Move the clock of `Requeue`, `period`, backoff, findings and `pilothouse.now()`.

        The clock jumps, so an object runs only once, however often it fell due in that time. This
        then settles, and so fails only for the failures that remain after the jump.
        """
        __tracebackhide__ = True
        length = seconds(duration, "duration", allow_zero=True)

        def advance(runtime: "Runtime") -> None:
            # Imported late, as every pytest run loads this plugin.
            from pilothouse.native.controller import NativeController

            for controller in runtime.controllers:
                if isinstance(controller, NativeController):
                    controller.advance(length)

        self._wait_until_idle(timeout)
        for thread in self._threads:
            catch_up(thread)  # A problem ages only from the time at which it is noticed.
        self._detector_clock.advance(length)
        clock.advance(length)
        for thread in self._threads:
            thread.call(advance)
        self.settle(timeout, allow_failures=allow_failures)

    def settle(self, timeout: float = 30, *, allow_failures: bool = False) -> None:
        """Wait until every change has been reconciled, including changes that the runs made.

        It fails if an object's last run failed, unless `allow_failures` is set. It does not wait
        for a `Requeue`, a `period` or a long backoff: use `advance` for those. It does not wait
        for the garbage collector either.
        """
        __tracebackhide__ = True
        failures = self._wait_until_idle(timeout) + self._failures.take_final()
        if failures and not allow_failures:
            raise AssertionError(
                f"{self._failures.describe(failures)}\n\n"
                "If the test expects a failure, pass allow_failures=True to settle or advance."
            )

    @property
    def findings(self) -> list[OpenFinding]:
        """The managers' open findings. Each read makes the detectors check the cluster again."""
        __tracebackhide__ = True
        return [each for thread in self._running_threads() for each in open_findings(thread)]

    def explain(self, obj: Object | Typed) -> dict[str, Any]:
        """Return the object's health, and under `results` its state in each controller."""
        __tracebackhide__ = True
        threads, kind, metadata = self._running_threads(), Kind.of(obj), as_object(obj)["metadata"]
        resource = run_with(self.client, lambda _: self._connection.api.discovery.resolve(kind))
        namespace = (metadata.get("namespace") or self.namespace) if resource.namespaced else ""
        target = identity(kind, namespace, metadata["name"])
        return explaining.explain(threads, target, self._last_runs)

    def assert_idempotent(self, *controllers: str, timeout: float = 30) -> None:
        """Settle, run every object again, and fail if those runs change anything but Events.

        It checks the named controllers, or else all. kopf's controllers cannot be checked.
        """
        __tracebackhide__ = True
        threads = self._running_threads()
        chosen = idempotence.choose_controllers(threads, controllers)
        self.settle(timeout)
        idempotence.wait_for_next_second()
        baseline, first = Baseline(self.client, self._connection.api), len(self.reconciles)
        queued = idempotence.run_again(threads, chosen)
        try:
            self.settle(timeout)
        finally:
            # An unexpected write may cause a loop or a failure in `settle`. The write is the more
            # useful thing to report, so its error takes precedence.
            runs = [run for run in self.reconciles[first:] if run["controller"] in chosen]
            used_kinds = {kind for thread in threads for kind in _used_kinds(thread)}
            idempotence.require_no_changes(runs, baseline, used_kinds)
        idempotence.require_runs(queued, runs)

    def stop(self) -> None:
        """Stop the managers, to test what happens while none runs, or after a restart."""
        while self._threads:
            thread = self._threads.pop()
            with suppress(ManagerStopped, TimeoutError):
                self._kinds.update(_used_kinds(thread))
            thread.stop(grace=2)

    def kubectl(self, *arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Run the real kubectl in the test's namespace. Look at `returncode` for a failure."""
        from pilothouse.local.programs import program

        cache = self.kubeconfig.with_name("kubectl-cache")
        options = f"--kubeconfig={self.kubeconfig}", f"--cache-dir={cache}", f"-n={self.namespace}"
        command = [str(program("kubectl")), *options, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        clock.reset()
        with self.client:
            self._kinds |= self._connection.api.discovery.asked
            # No manager is left to convert objects, so they can be read only in the hub version.
            for kind in {self._converted.get(k, k) for k in self._kinds} - {CRD, NAMESPACE}:
                try:
                    self._remove_all(kind)
                except ApiError as error:
                    log.debug("Could not clean up %s: %s", kind, error)

    def _wait_until_idle(self, timeout: float) -> list[Failure]:
        """Wait until no manager has work to do, and return the failures at that moment."""
        __tracebackhide__ = True
        deadline = time.monotonic() + timeout
        runs = -1
        while True:
            managers = [progress_of(t, self.client, self._connection.api) for t in self._threads]
            busy = next((each.busy_with for each in managers if each.busy_with), "")
            failures = [failure for each in managers for failure in each.failures]
            # One manager's run may have triggered a manager that was already checked.
            if not busy and (len(self._threads) == 1 or runs == len(self.reconciles)):
                return failures
            runs = len(self.reconciles)
            if time.monotonic() > deadline:
                message = f"Not settled after {timeout:g} s: {busy or 'reconciles go on'}"
                raise AssertionError(f"{message}\n\n{self._failures.describe(failures)}".rstrip())
            time.sleep(0.01)

    def _running_threads(self) -> list[ManagerThread]:
        __tracebackhide__ = True
        if not self._threads:
            raise AssertionError("No manager is running. Call cluster.run first.")
        return self._threads

    def _known_crds(self) -> set[str]:
        return {crd["metadata"]["uid"] for crd in self.client.list(CRD)}

    def _start(self, manager: Manager, options: Options) -> ManagerThread:
        thread = ManagerThread(manager, options, self._record)
        thread.start()
        self._threads.append(thread)
        self._operators.add(manager.name)
        return thread

    def _record(self, record: Record) -> None:
        if record["type"] == "reconcile":
            self._failures.add(record)
            self._last_runs[record["controller"], (record["namespace"], record["name"])] = record
            self.reconciles.append(record)
        elif record["type"] == "admission":
            self.admissions.append(record)

    def _remove_all(self, kind: Kind) -> None:
        for obj in self.client.list(replace(kind, model=None)):
            metadata = obj["metadata"]
            writers = {
                entry["manager"].partition("/")[0] for entry in metadata.get("managedFields", ())
            }
            is_new = metadata["creationTimestamp"] >= self._began
            # An object with no fields has no field managers either.
            is_ours = not writers or writers & {_FIELD_MANAGER, *self._operators}
            if metadata.get("namespace") == self.namespace or (is_new and is_ours):
                self.client.delete(obj)
                for finalizer in metadata.get("finalizers", ()):
                    self.client.remove_finalizer(obj, finalizer)


def _used_kinds(thread: ManagerThread) -> set[Kind]:
    return thread.call(lambda runtime: runtime.connection.api.discovery.asked.copy())


def _has_listed(thread: ManagerThread) -> bool:
    thread.wait_ready(0)  # This raises if the manager has failed.
    snapshot = thread.snapshot()
    is_listing = any(watch["state"] == "starting" for watch in snapshot["watches"])
    return not (is_listing or snapshot["registry_pending"])
