"""Parses controller-runtime's and client-go's series from a metrics page."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families

from pilothouse.observe.page import Unreadable
from pilothouse.reports.text import clip

MAX_LINES = 50_000  # Only the lines of the series that we use count towards this limit.
MAX_NAMES = 200  # The limit for controllers and webhook paths together.

_USED = re.compile(
    rb"^(?:controller_runtime_(?:reconcile_t|max_concurrent|active_workers|webhook_[rl])"
    rb"|workqueue_(?:depth|work_duration|longest_running)|process_start_time_seconds ).*",
    re.MULTILINE,
)
_ANY_SAMPLE = re.compile(rb"^(# TYPE \w|[a-zA-Z_:][\w:]*(\{.*\})? +[-+\d.eE]+\s*$)", re.MULTILINE)
_GAUGES = {
    "workqueue_depth": "queue_depth",
    "workqueue_longest_running_processor_seconds": "longest_running",
    "controller_runtime_active_workers": "active",
    "controller_runtime_max_concurrent_reconciles": "workers",
    "controller_runtime_webhook_requests_in_flight": "active",
}
_OWN_HISTOGRAMS = (
    "controller_runtime_reconcile_time_seconds",
    "controller_runtime_webhook_latency_seconds",
)
_QUEUE_HISTOGRAM = "workqueue_work_duration_seconds"


@dataclass
class Reading:
    """One controller's or one webhook path's series, summed over their other labels."""

    # The keys are total, errors, requeues, count and sum, and each histogram bucket's bound.
    counters: dict[str | float, float] = field(default_factory=dict)
    gauges: dict[str, float] = field(default_factory=dict)


class Page(NamedTuple):
    controllers: dict[str, Reading]
    webhooks: dict[str, Reading]
    started_at: float | None  # When the operator's process started.


_Sample = tuple[str, dict[str, str], float]


def read_page(raw: bytes) -> Page:
    controllers: dict[str, list[_Sample]] = defaultdict(list)
    webhooks: dict[str, list[_Sample]] = defaultdict(list)
    started_at = None
    for name, labels, value in _samples(raw):
        if name == "process_start_time_seconds":
            started_at = value
        elif path := labels.get("webhook"):
            webhooks[clip(path, 200)].append((name, labels, value))
        elif controller := labels.get("controller") or labels.get("name"):
            controllers[clip(controller, 200)].append((name, labels, value))
    if not (controllers or webhooks):
        raise Unreadable(
            "It has metrics, but none of controller-runtime's or of a client-go work queue. A "
            "replica that is not the leader has none."
            if _ANY_SAMPLE.search(raw[:100_000])
            else "It is not in Prometheus' text format."
        )
    if len(controllers) + len(webhooks) > MAX_NAMES:
        raise Unreadable(f"It is over the limit of {MAX_NAMES} controllers and webhook paths.")
    return Page(
        {name: _reading(samples) for name, samples in sorted(controllers.items())},
        {name: _reading(samples) for name, samples in sorted(webhooks.items())},
        started_at,
    )


def _samples(raw: bytes) -> list[_Sample]:
    lines = [match[0] for match in islice(_USED.finditer(raw), MAX_LINES + 1)]
    if len(lines) > MAX_LINES:
        raise Unreadable(f"It is over the limit of {MAX_LINES:,} controller and queue series.")
    try:
        families = text_string_to_metric_families(b"\n".join(lines).decode())
        samples = [(s.name, s.labels, float(s.value)) for each in families for s in each.samples]
        bounds = [float(labels.get("le", "inf")) for _, labels, _ in samples]
    except (ValueError, IndexError, OverflowError):
        raise Unreadable("One of its lines is not in Prometheus' text format.") from None
    return [s for s, bound in zip(samples, bounds, strict=True) if 0 <= s[2] < 2**53 and bound >= 0]


def _reading(samples: list[_Sample]) -> Reading:
    counters: dict[str | float, float] = defaultdict(float)
    gauges: dict[str, float] = {}
    # controller-runtime's own histogram has finer buckets than its queue's.
    has_own = any(name.startswith(_OWN_HISTOGRAMS) for name, _, _ in samples)
    for name, labels, value in samples:
        stem, _, part = name.rpartition("_")
        if gauge := _GAUGES.get(name):
            gauges[gauge] = gauges.get(gauge, 0) + value
        elif name == "controller_runtime_reconcile_total":
            result = labels.get("result", "")
            counters["total"] += value
            counters["errors"] += value * (result == "error")
            counters["requeues"] += value * result.startswith("requeue")
        elif name == "controller_runtime_webhook_requests_total":
            counters["total"] += value
            counters["errors"] += value * (not labels.get("code", "").startswith("2"))
        elif stem in _OWN_HISTOGRAMS or (stem == _QUEUE_HISTOGRAM and not has_own):
            counters[float(labels.get("le", math.inf)) if part == "bucket" else part] += value
    if "total" not in counters and "count" in counters:
        counters["total"] = counters["count"]
    return Reading(dict(counters), gauges)
