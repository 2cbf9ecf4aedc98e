"""Prometheus metrics, under controller-runtime's names so that existing boards and alerts work."""

import time
from collections import Counter as Tally
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.diagnosis import Diagnosis
from pilothouse.kube.transport import Transport
from pilothouse.reports.metrics import RESULTS
from pilothouse.reports.records import AdmissionRecord, ReconcileRecord, Record
from pilothouse.reports.snapshot import RegistryInfo
from pilothouse.runtime.election import Election
from pilothouse.webhook.port import WebhookPort

# fmt: off
_RECONCILE_BUCKETS = (
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1, 1.25, 1.5, 1.75, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9, 10, 15, 20, 25, 30, 40, 50, 60,
)
# fmt: on
_POWERS_OF_TEN = tuple(float(f"1e{power}") for power in range(-8, 4))


class Metrics(Collector):
    """Histograms are fed by records. The rest is read from the manager's parts at each scrape."""

    def __init__(
        self,
        operator: str,
        registered: RegistryInfo,
        activities: Mapping[str, Activity],
        webhook_port: WebhookPort | None,
        diagnosis: Diagnosis,
        election: Election | None,
        transport: Transport,
    ) -> None:
        self._operator, self._registered, self._activities = operator, registered, activities
        self._webhook_port, self._diagnosis = webhook_port, diagnosis
        self._election, self._transport = election, transport
        self.registry = registry = CollectorRegistry()
        registry.register(self)
        ProcessCollector(registry=registry)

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
        self._webhook_requests = Counter(
            "controller_runtime_webhook_requests_total",
            "Admission requests by HTTP status, which is 200 for a refusal too",
            ["webhook", "code"],
            registry=registry,
        )
        self._webhook_panics = Counter(
            "controller_runtime_webhook_panics_total", "Handlers that crashed", registry=registry
        )
        self._admissions = Counter(
            "pilothouse_admissions_total",
            "Admission requests by the code of the decision",
            ["webhook", "code"],
            registry=registry,
        )
        for webhook in registered["webhooks"]:
            for code in ("200", "500"):
                self._webhook_requests.labels(webhook["path"], code)

    def observe(self, record: Record) -> None:
        if record["type"] == "reconcile":
            self._observe_reconcile(record)
        else:
            self._observe_admission(record)

    def _observe_reconcile(self, record: ReconcileRecord) -> None:
        name, duration = record["controller"], record["duration_ms"] / 1000
        self._reconcile_time.labels(name).observe(duration)
        self._work_time.labels(name, name).observe(duration)
        self._queue_time.labels(name, name).observe(record["queued_ms"] / 1000)

    def _observe_admission(self, record: AdmissionRecord) -> None:
        self._webhook_time.labels(record["path"]).observe(record["duration_ms"] / 1000)
        self._webhook_requests.labels(record["path"], "200").inc()
        self._admissions.labels(record["path"], record["code"]).inc()
        if record["code"] == 500:
            self._webhook_panics.inc()

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for name, labels, value in self._samples():
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            if name not in families:
                families[name] = family(name, _HELP[name])
            families[name].add_sample(name, labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[tuple[str, dict[str, str], float]]:
        for name, activity in self._activities.items():
            own, queue = {"controller": name}, {"name": name, "controller": name}
            outcomes = activity.outcomes
            totals = dict.fromkeys(RESULTS.values(), 0)
            for outcome, count in outcomes.items():
                totals[RESULTS[outcome]] += count
            for result, count in totals.items():
                yield "controller_runtime_reconcile_total", {**own, "result": result}, count
            yield "controller_runtime_reconcile_errors_total", own, totals["error"]
            yield "controller_runtime_terminal_reconcile_errors_total", own, outcomes["terminal"]
            yield "controller_runtime_reconcile_timeouts_total", own, outcomes["timeout"]
            yield (
                "controller_runtime_max_concurrent_reconciles",
                own,
                activity.registration.workers,
            )
            yield "controller_runtime_active_workers", own, len(activity.runs)
            ages = [time.time() - run.started_at for run in activity.runs.values()]
            depth = len(activity.queue.ready) + len(activity.queue.held)
            yield "workqueue_depth", {**queue, "priority": ""}, depth
            yield "workqueue_adds_total", queue, activity.queue.adds
            yield "workqueue_retries_total", queue, activity.queue.delayed_adds
            yield "workqueue_unfinished_work_seconds", queue, sum(ages)
            yield "workqueue_longest_running_processor_seconds", queue, max(ages, default=0)
        if port := self._webhook_port:
            for path, count in port.server.in_flight.items():
                yield "controller_runtime_webhook_requests_in_flight", {"webhook": path}, count
            yield "certwatcher_read_certificate_total", {}, port.certificates.reads
            yield "certwatcher_read_certificate_errors_total", {}, port.certificates.read_errors
        findings = Tally(
            (each["code"], each["severity"], next(iter(each["controllers"]), ""))
            for each in self._diagnosis.findings()
        )
        for (code, severity, name), count in findings.items():
            yield (
                "pilothouse_findings",
                {"code": code, "severity": severity, "controller": name},
                count,
            )
        conflicts = Tally((c["code"], c["severity"]) for c in self._registered["conflicts"])
        for labels, count in conflicts.items():
            yield "pilothouse_conflicts", {"code": labels[0], "severity": labels[1]}, count
        if election := self._election:
            yield "leader_election_master_status", {"name": self._operator}, election.is_leader()
        transport = self._transport
        host = transport.status["server"].partition("://")[2]
        for (status, method), count in transport.requests.items():
            yield (
                "rest_client_requests_total",
                {"code": status, "method": method, "host": host},
                count,
            )


_HELP = {
    "controller_runtime_reconcile_total": "Reconciles by result",
    "controller_runtime_reconcile_errors_total": "Reconciles that failed",
    "controller_runtime_terminal_reconcile_errors_total": "Reconciles that raised TerminalError",
    "controller_runtime_reconcile_timeouts_total": "Reconciles that outlasted their timeout",
    "controller_runtime_max_concurrent_reconciles": "Workers",
    "controller_runtime_active_workers": "Reconciles under way",
    "controller_runtime_webhook_requests_in_flight": "Admissions under way",
    "workqueue_depth": "Keys that are due, paused ones included",
    "workqueue_adds_total": "Keys that became due",
    "workqueue_retries_total": "Keys put on a timer",
    "workqueue_unfinished_work_seconds": "Summed age of the reconciles under way",
    "workqueue_longest_running_processor_seconds": "Age of the oldest reconcile under way",
    "certwatcher_read_certificate_total": "Reads of the webhook certificate",
    "certwatcher_read_certificate_errors_total": "Reads of the webhook certificate that failed",
    "leader_election_master_status": "1 while this manager leads",
    "pilothouse_conflicts": "Registrations that clash",
    "pilothouse_findings": "Findings that are open",
    "rest_client_requests_total": "Requests to the API server",
}
