"""Decides which Warning Events still count towards an object's health."""

from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import OVERDUE, PATIENCE
from pilothouse.health.event_watch import Event, ObjectEvents
from pilothouse.health.problems import Named, Problem, sentence
from pilothouse.health.readings import Reading
from pilothouse.health.status import last_report
from pilothouse.kube.conditions import READY, conditions_by_type, shown_text, time_in
from pilothouse.kube.kind import Object, is_built_in
from pilothouse.kube.ready import FAILURE_REASONS
from pilothouse.reports.health import WarningEvent

RECENT = 300  # The seconds for which an Event counts if it happened once.
RECENT_IF_REPEATED = 1200  # A Go controller retries at least every 1,000 s.
# A new Pod may wait minutes for a node, and a new autoscaler for its first metrics.
_ROUTINE_AT_FIRST = ("FailedScheduling", "FailedGetResourceMetric", "FailedComputeMetrics")


class LaterFacts(NamedTuple):
    """Later activity that can make an Event out of date."""

    child_created_at: float = 0
    good_run_at: float = 0
    own_sources: tuple[str, ...] = ()  # The Event sources that the object's own controller uses.


class JudgedEvent(NamedTuple):
    event: Event
    about: Named
    seconds_left: float  # How much longer the Event counts. It is 0 or less if it does not count.

    def as_problem(self) -> Problem:
        event, is_pod = self.event, self.about.address[0] == ("", "Pod")
        times = f" ({event.times:,} times)" if event.times > 1 else ""
        parts = f"Warning Event {shown_text(event.reason)}{times}", shown_text(event.message)
        return Problem(
            "warning-event",
            # It is normal for a probe to fail while a container starts.
            "progressing" if is_pod and event.reason == "Unhealthy" else "degraded",
            sentence(": ".join(filter(None, parts))),
            event.first_at,
            cause=event.reason,
            patience=OVERDUE if event.reason.startswith(_ROUTINE_AT_FIRST) else PATIENCE,
        )

    def as_report(self) -> WarningEvent:
        event = self.event
        return {
            "object": self.about.as_identity(),
            "reason": shown_text(event.reason),
            "message": shown_text(event.message),
            "count": event.times,
            "source": event.source,
            "first_at": event.first_at,
            "last_at": event.last_at,
            "is_current": self.seconds_left > 0,
        }


def judge_events(
    known: ObjectEvents,
    about: Named,
    obj: Object,
    reading: Reading,
    later: LaterFacts,
    clock: Clock,
) -> Iterator[JudgedEvent]:
    """Judge the object's Warning Events. Those about an earlier object of this name are skipped."""
    is_ready_pod = about.address[0] == ("", "Pod") and reading.says_ready
    # The cluster's timestamps are whole seconds, so an edit must be a second later to count.
    superseded_at = max(known.edited_at - 1, later.child_created_at)
    if is_built_in(about.kind) and not reading.problems:
        # A built-in kind reports its recovery in a condition, such as an autoscaler's
        # ScalingActive.
        true = (each for each in conditions_by_type(obj).values() if each.get("status") == "True")
        changes = (time_in(each.get("lastTransitionTime")) or 0 for each in true)
        superseded_at = max([superseded_at, *changes])
    ready_reason = conditions_by_type(obj).get(READY, {}).get("reason")
    for event in known.warnings:
        if event.object_uid not in ("", obj["metadata"]["uid"]):
            continue
        is_own = event.source in later.own_sources
        is_superseded = (
            reading.is_at_rest
            or is_ready_pod
            or event.last_at < max(superseded_at, known.normal_at.get(event.source, 0))
            or (is_own and event.last_at < later.good_run_at - 1)
            # A failure Event of `ready_condition` counts until Ready has another reason.
            or (event.reason in FAILURE_REASONS and event.reason != ready_reason)
            or (reading.says_ready and event.last_at < last_report(obj))
        )
        is_repeated = event.times > 1 or [e.reason for e in known.warnings].count(event.reason) > 1
        recent = RECENT_IF_REPEATED if is_repeated else RECENT
        left = 0 if is_superseded else recent - max(clock.since(event.last_at), 0)
        yield JudgedEvent(event, about, left)
