"""Serves `/metrics` from the database, with the names and labels of controller-runtime.

Each series also has an `operator` label, and a `cluster` label if there are several clusters.
"""

from collections import Counter, defaultdict
from itertools import accumulate

from django.db.models import Count
from django.http import HttpResponse
from prometheus_client import generate_latest
from prometheus_client.core import HistogramMetricFamily
from rest_framework.request import Request
from rest_framework.views import APIView

from controllers_app.fleet.object_health import ObjectHealth
from controllers_app.fleet.status import Fleet
from controllers_app.models import (
    CheckState,
    Controller,
    Finding,
    ObservedKind,
    Operator,
    TrackedObject,
)
from controllers_app.models.findings import OBJECT_COLUMNS
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.search.owners import check_cluster
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import BOUNDS_MS, Stats
from pilothouse.reports.health import WORST_FIRST
from pilothouse.reports.metrics import CONTENT_TYPE, Samples
from webhooks_app.models import ADMISSION_ROLLUPS, Webhook

_HELP = {
    "controller_runtime_reconcile_time_seconds": "How long reconciles took",
    "controller_runtime_webhook_requests_total": "Admission requests, by HTTP status",
    "controller_runtime_webhook_latency_seconds": "How long admission requests took",
    "pilothouse_admissions_total": "Admission requests, by outcome",
    "pilothouse_findings_checked_timestamp_seconds": "When the findings were last updated",
    "pilothouse_objects": "Reconciled and observed objects, by health",
    "pilothouse_pauses": "Pauses in force, by state",
    "pilothouse_manager_up": "1 for a manager whose heartbeat is recent",
    "pilothouse_manager_reporting": "1 for a manager whose reports are being stored in time",
    "pilothouse_records_pending": "Records that a manager holds until they are stored",
    "pilothouse_records_dropped_total": "Records that a full buffer dropped",
    "pilothouse_records_set_aside_total": "Records in batches that could not be stored",
}


class _Samples(Samples):
    def add_histogram(self, name: str, stats: Stats, /, **labels: str) -> None:
        family = self.families.setdefault(name, HistogramMetricFamily(name, _HELP[name]))
        bounds = [*(f"{bound / 1000:g}" for bound in BOUNDS_MS), "+Inf"]
        for bound, count in zip(bounds, accumulate(stats.histogram), strict=True):
            family.add_sample(f"{name}_bucket", labels | {"le": bound}, count)
        family.add_sample(f"{name}_count", labels, stats.total)
        family.add_sample(f"{name}_sum", labels, stats.total_ms / 1000)


class Metrics(APIView):
    schema = None

    def get(self, request: Request) -> HttpResponse:
        samples = _Samples(_HELP)
        fleet = Fleet(cluster=check_cluster(request.query_params.get("cluster", "")))
        _add_controllers(samples, fleet)
        _add_webhooks(samples, fleet)
        _add_managers(samples, fleet)
        _add_findings(samples, fleet)
        _add_objects(samples, fleet)
        return HttpResponse(generate_latest(samples), content_type=CONTENT_TYPE)


def _operator_labels(operator: Operator) -> dict[str, str]:
    """Return an operator's labels. With one cluster, Prometheus is left to add `cluster`."""
    cluster = operator.shown_cluster
    return {"operator": operator.name} | ({"cluster": cluster} if cluster else {})


def _add_controllers(samples: _Samples, fleet: Fleet) -> None:
    totals = RECONCILE_ROLLUPS.totals()
    for controller in filter_by_cluster(Controller.objects.current().hosted(), fleet.cluster):
        if controller.refused:
            continue
        labels = _operator_labels(controller.operator) | {"controller": controller.name}
        stats, status = totals[controller.pk], fleet.controller(controller)
        samples.add_outcomes(stats.counts, controller.panics, controller.workers, **labels)
        samples.add_histogram("controller_runtime_reconcile_time_seconds", stats, **labels)
        for state in ("pausing", "paused", "unconfirmed"):
            count = sum(pause.state == state for pause in status.pauses)
            samples.add("pilothouse_pauses", count, state=state, **labels)

        # Leave the gauges out if the report is stale, because an old zero would look healthy.
        if status.report and not status.stale:
            now = fleet.now.timestamp()
            ages = [max(0, now - run["started_at"]) for run in status.report["running"]]
            samples.add_running(ages, **labels)
            depth = status.report["queue_depth"]
            samples.add("workqueue_depth", depth, name=controller.name, **labels)


def _add_webhooks(samples: _Samples, fleet: Fleet) -> None:
    totals = ADMISSION_ROLLUPS.totals()
    hosted = Webhook.objects.listed().filter(operator__scrape_target=None)
    for webhook in filter_by_cluster(hosted, fleet.cluster):
        labels = _operator_labels(webhook.operator) | {"webhook": webhook.path}
        stats = totals[webhook.pk]
        # A denial is also sent with HTTP 200, so only pilothouse_admissions_total shows denials.
        answered = stats.total - stats.counts["unanswered"]
        samples.add("controller_runtime_webhook_requests_total", answered, code="200", **labels)
        samples.add_histogram("controller_runtime_webhook_latency_seconds", stats, **labels)
        for outcome, count in stats.counts.items():
            samples.add("pilothouse_admissions_total", count, outcome=outcome, **labels)


def _add_findings(samples: _Samples, fleet: Fleet) -> None:
    """Count the open findings. A finding about several controllers counts under the first."""
    findings = Finding.objects.unacknowledged().with_owners().defer(*OBJECT_COLUMNS)
    counts: Counter[tuple[tuple[str, str], ...]] = Counter()
    for each in findings.on_cluster(fleet.cluster):
        labels = {"operator": each.operator_name, "code": each.code, "severity": each.severity}
        labels |= {"controller": str(each.controller or "")}
        labels |= {"cluster": each.cluster_label} if each.cluster_label else {}
        if not each.is_stale():
            counts[tuple(labels.items())] += 1
    for items, count in counts.items():
        samples.add("pilothouse_findings", count, **dict(items))
    if checked_at := CheckState.read().checked_at:
        samples.add("pilothouse_findings_checked_timestamp_seconds", checked_at.timestamp())


def _add_objects(samples: _Samples, fleet: Fleet) -> None:
    """Count the objects of each kind. An observed kind has an empty `controller` label."""
    present = TrackedObject.objects.current().present()
    rows = ObjectHealth(fleet).annotate(filter_by_cluster(present, fleet.cluster))
    columns = "operator", "controller", "observed", "kind", "shown_health"
    operators = Operator.objects.defer("kinds").in_bulk()
    # Each owner's controller name and API version. The key is a controller's id or an observed
    # kind's id, with None for the other.
    owners: dict[tuple[int | None, int | None], tuple[str, str]] = {}
    for pk, name, api_version in Controller.objects.current().values_list(
        "pk", "name", "api_version"
    ):
        owners[pk, None] = name, api_version
    for pk, api_version in ObservedKind.objects.values_list("pk", "api_version"):
        owners[None, pk] = "", api_version
    counts: dict[tuple[int, str, str, str], Counter[int]] = defaultdict(Counter)
    groups = rows.order_by().values_list(*columns).annotate(Count("id"))
    for operator, controller, observed, kind, rank, count in groups:
        if operator in operators and (owner := owners.get((controller, observed))):
            counts[operator, owner[0], owner[1].rpartition("/")[0], kind][rank] += count
    for (operator, controller, group, kind), by_rank in counts.items():
        labels = _operator_labels(operators[operator])
        labels |= {"controller": controller, "group": group, "kind": kind}
        for rank, health in enumerate(WORST_FIRST):
            samples.add("pilothouse_objects", by_rank[rank], **labels, health=health)


def _add_managers(samples: _Samples, fleet: Fleet) -> None:
    for status in fleet.managers:
        manager = status.manager
        labels = _operator_labels(manager.operator) | {"identity": manager.identity}
        for name, value in {
            "pilothouse_manager_up": status.state != "silent",
            "pilothouse_manager_reporting": status.state == "live",
            "pilothouse_records_pending": manager.records_pending,
            "pilothouse_records_dropped_total": manager.records_dropped,
            "pilothouse_records_set_aside_total": manager.ingest_state.records_set_aside,
        }.items():
            samples.add(name, value, **labels)
        samples.add(
            "leader_election_master_status", status.leader, name=labels["operator"], **labels
        )
