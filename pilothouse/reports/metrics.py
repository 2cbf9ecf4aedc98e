"""The metrics that both a manager and the dashboard export, under controller-runtime's names."""

from collections.abc import Iterator, Mapping, Sequence

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pilothouse.reports.records import FAILURES

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"  # What `generate_latest` writes.

_OUTCOMES_BY_RESULT = {
    "success": {"success", "gone"},
    "requeue_after": {"requeue"},
    "requeue": {"stale"},
    "error": FAILURES,
}
_HELP = {
    "controller_runtime_reconcile_total": "Reconciles, by result",
    "controller_runtime_reconcile_errors_total": "Reconciles that failed",
    "controller_runtime_terminal_reconcile_errors_total": "Reconciles that raised TerminalError",
    "controller_runtime_reconcile_timeouts_total": "Reconciles that outlasted their timeout",
    "controller_runtime_reconcile_panics_total": "Reconciles that raised an unexpected exception",
    "controller_runtime_max_concurrent_reconciles": "Workers that a controller has",
    "controller_runtime_active_workers": "Reconciles under way",
    "workqueue_depth": "Keys that are due, paused ones included",
    "workqueue_unfinished_work_seconds": "The ages of the reconciles under way, added up",
    "workqueue_longest_running_processor_seconds": "The age of the oldest reconcile under way",
    "leader_election_master_status": "1 for a manager that leads",
    "pilothouse_findings": "Findings that are open",
}


class Samples(Collector):
    """The values of one scrape. `descriptions` has the help text of the caller's own metrics."""

    def __init__(self, descriptions: Mapping[str, str]) -> None:
        self.families: dict[str, Metric] = {}
        self._help = {**_HELP, **descriptions}

    def collect(self) -> Iterator[Metric]:
        return iter(self.families.values())

    def add(self, name: str, value: float, /, **labels: str) -> None:
        if name not in self.families:
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self.families[name] = family(name, self._help[name])
        self.families[name].add_sample(name, labels, value)

    def add_outcomes(
        self, counts: Mapping[str, int], panics: int, workers: int, /, **labels: str
    ) -> None:
        for result, outcomes in _OUTCOMES_BY_RESULT.items():
            count = sum(counts[outcome] for outcome in outcomes)
            self.add("controller_runtime_reconcile_total", count, result=result, **labels)
        failures = sum(counts[outcome] for outcome in FAILURES)
        self.add("controller_runtime_reconcile_errors_total", failures, **labels)
        self.add("controller_runtime_terminal_reconcile_errors_total", counts["terminal"], **labels)
        self.add("controller_runtime_reconcile_timeouts_total", counts["timeout"], **labels)
        self.add("controller_runtime_reconcile_panics_total", panics, **labels)
        self.add("controller_runtime_max_concurrent_reconciles", workers, **labels)

    def add_running(self, ages: Sequence[float], /, **labels: str) -> None:
        self.add("controller_runtime_active_workers", len(ages), **labels)
        labels["name"] = labels["controller"]
        self.add("workqueue_unfinished_work_seconds", sum(ages), **labels)
        self.add("workqueue_longest_running_processor_seconds", max([0, *ages]), **labels)
