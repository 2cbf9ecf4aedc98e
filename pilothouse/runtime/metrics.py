"""Prometheus metrics, under controller-runtime's names so that existing boards and alerts work."""

import collections
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import cast

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.diagnosis import Diagnosis
from pilothouse.health.monitor import HealthMonitor
from pilothouse.kube.transport import Transport
from pilothouse.reports.health import WORST_FIRST
from pilothouse.reports.metrics import Samples
from pilothouse.reports.records import UNANSWERED, AdmissionRecord, ReconcileRecord, Record
from pilothouse.reports.snapshot import Conflict, RegistryInfo
from pilothouse.runtime.election import Election
from pilothouse.webhook.port import WebhookPort

# fmt: off
_RECONCILE_BUCKETS = (
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
)
# fmt: on
_POWERS_OF_TEN = tuple(float(f"1e{power}") for power in range(-8, 4))


@dataclass(eq=False)
class Metrics(Collector):
    """Records feed the histograms. Everything else is read from the manager at each scrape."""

    operator: str
    registered: RegistryInfo
    conflicts: Callable[[], list[Conflict]]  # kopf's depend on the kinds that the cluster has.
    activities: Mapping[str, Activity]
    webhook_port: WebhookPort | None
    diagnosis: Diagnosis
    health: HealthMonitor
    election: Election | None
    transport: Transport
    has_dashboard: bool

    def __post_init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(self)

        def histogram(name: str, text: str, *labels: str) -> Histogram:
            buckets = _RECONCILE_BUCKETS if "reconcile" in name else _POWERS_OF_TEN
            return Histogram(name, text, labels, buckets=buckets, registry=registry)

        self._reconcile_time = histogram(
            "controller_runtime_reconcile_time_seconds", "How long reconciles take", "controller"
        )
        self._queue_time = histogram(
            "workqueue_queue_duration_seconds", "How long keys wait once due", "name", "controller"
        )
        self._work_time = histogram(
            "workqueue_work_duration_seconds", "How long keys are worked on", "name", "controller"
        )
        self._webhook_time = histogram(
            "controller_runtime_webhook_latency_seconds", "How long admissions take", "webhook"
        )
        counter, labels = partial(Counter, registry=registry), ["webhook", "code"]
        self._webhook_requests = counter(
            "controller_runtime_webhook_requests_total", "Requests by HTTP status", labels
        )
        self._webhook_panics = counter("controller_runtime_webhook_panics_total", "Handler crashes")
        self._admissions = counter("pilothouse_admissions_total", "Requests by decision", labels)
        for webhook in self.registered["webhooks"]:
            for code in ("200", "500"):
                self._webhook_requests.labels(webhook["path"], code)

    def observe(self, record: Record) -> None:
        if record["type"] == "reconcile":
            self._observe_reconcile(record)
        elif record["type"] == "admission":
            self._observe_admission(record)

    def _observe_reconcile(self, record: ReconcileRecord) -> None:
        name, duration = record["controller"], record["duration_ms"] / 1000
        self._reconcile_time.labels(name).observe(duration)
        self._work_time.labels(name, name).observe(duration)
        self._queue_time.labels(name, name).observe(record["queued_ms"] / 1000)

    def _observe_admission(self, record: AdmissionRecord) -> None:
        self._webhook_time.labels(record["path"]).observe(record["duration_ms"] / 1000)
        if record["code"] != UNANSWERED:
            self._webhook_requests.labels(record["path"], "200").inc()
        self._admissions.labels(record["path"], record["code"]).inc()
        if record["code"] == 500 and not record["denied"]:
            self._webhook_panics.inc()

    def collect(self) -> Iterator[Metric]:
        samples = Samples(_HELP)
        add = samples.add
        add("pilothouse_manager_info", 1, dashboard=str(self.has_dashboard).lower())
        for name, activity in self.activities.items():
            queue, labels = activity.queue, {"name": name, "controller": name}
            outcomes = cast("Mapping[str, int]", activity.outcomes)
            samples.add_outcomes(
                outcomes, activity.panics, activity.registration.workers, controller=name
            )
            ages = [time.time() - run.started_at for run in activity.runs.values()]
            samples.add_running(ages, controller=name)
            add("workqueue_depth", len(queue.ready) + len(queue.held), priority="", **labels)
            add("workqueue_adds_total", queue.adds, **labels)
            add("workqueue_retries_total", queue.delayed_adds, **labels)
        if port := self.webhook_port:
            for path, count in port.server.in_flight.items():
                add("controller_runtime_webhook_requests_in_flight", count, webhook=path)
            add("certwatcher_read_certificate_total", port.certificates.reads)
            add("certwatcher_read_certificate_errors_total", port.certificates.read_errors)
        findings = collections.Counter(
            (each["code"], each["severity"], next(iter(each["controllers"]), ""))
            for each in self.diagnosis.report().findings
        )
        for (code, severity, name), count in findings.items():
            add("pilothouse_findings", count, code=code, severity=severity, controller=name)
        for objects in self.health.tracker.kinds.values():
            kind = objects.informer.kind
            labels = {"controller": objects.controller, "group": kind.group, "kind": kind.kind}
            for health, count in (dict.fromkeys(WORST_FIRST, 0) | dict(objects.counts())).items():
                add("pilothouse_objects", count, health=health, **labels)
        conflicts = collections.Counter((c["code"], c["severity"]) for c in self.conflicts())
        for (clash, level), count in conflicts.items():
            add("pilothouse_conflicts", count, code=clash, severity=level)
        if self.election:
            add("leader_election_master_status", self.election.is_leader(), name=self.operator)
        host = self.transport.status["server"].partition("://")[2]
        for (status, method), count in self.transport.requests.items():
            add("rest_client_requests_total", count, code=status, method=method, host=host)
        return samples.collect()


_HELP = {
    "controller_runtime_webhook_requests_in_flight": "Admissions under way",
    "workqueue_adds_total": "Keys that became due",
    "workqueue_retries_total": "Keys put on a timer",
    "certwatcher_read_certificate_total": "Reads of the webhook certificate",
    "certwatcher_read_certificate_errors_total": "Reads of the webhook certificate that failed",
    "pilothouse_objects": "Reconciled and observed objects, by health",
    "pilothouse_manager_info": "Always 1. Its label says whether the manager has a dashboard",
    "pilothouse_conflicts": "Registrations that clash",
    "rest_client_requests_total": "Requests to the API server",
}
