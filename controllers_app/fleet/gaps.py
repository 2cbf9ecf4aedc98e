"""Finds the periods for which records were lost."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any, Literal, NamedTuple

from django.db.models import F, Max, Min, Q, QuerySet

from controllers_app.fleet.health import SILENT_AFTER
from controllers_app.models import Manager, Operator
from core_app.pages.formats import exact

_NAMED = 5  # A message names at most this many sources of dropped records.
_SOURCES = {"reconcile": "controller", "admission": "webhook", "change": "observed kind"}


class Gap(NamedTuple):
    operator: Operator
    cause: Literal["dropped", "set aside", "unsent"]
    start: datetime
    end: datetime
    message: str
    controllers: Sequence[str] = ()


def gaps(managers: QuerySet[Manager], since: datetime, now: datetime) -> list[Gap]:
    """Return these managers' gaps that ended after `since`, the latest first."""
    managers = managers.select_related("operator", "ingest_state").defer("ingest_state__snapshot")
    found = [
        *_dropped(managers, since),
        *_set_aside(managers, since),
        *_killed(managers, since, now),
        *_stopped_early(managers, since),
    ]
    return sorted(found, key=lambda gap: gap.end, reverse=True)


def _by_operator(managers: QuerySet[Manager]) -> Iterable[tuple[Operator, list[Any]]]:
    groups = groupby(managers.order_by("operator_id"), lambda manager: manager.operator)
    return ((operator, list(group)) for operator, group in groups)


def _dropped(managers: QuerySet[Manager], since: datetime) -> Iterator[Gap]:
    """Yield a gap for each operator whose managers have dropped records from their buffers."""
    for operator, affected in _by_operator(managers.filter(last_dropped_at__gt=since)):
        records = sum(manager.records_dropped for manager in affected)
        start = min(manager.first_dropped_at for manager in affected)
        end = max(manager.last_dropped_at for manager in affected)
        counts: Counter[tuple[str, str]] = Counter()
        for manager in affected:
            counts.update({(kind, name): count for kind, name, count in manager.dropped_by})
        named = [
            f"{count:,} of the {_SOURCES[kind]} {name}"
            for (kind, name), count in counts.most_common(_NAMED)
        ]
        named += [f"some of {len(counts) - _NAMED} more"] * (len(counts) > _NAMED)
        whose = f": {', '.join(named)}" if named else ""
        message = (
            f"{_records_were(records)} dropped {_period(start, end)}{whose}. The manager's buffer "
            "filled, or the manager stopped before it had sent them. The operator's own work was "
            "not affected."
        )
        controllers = [name for kind, name in counts if kind == "reconcile"]
        yield Gap(operator, "dropped", start, end, message, controllers)


def _set_aside(managers: QuerySet[Manager], since: datetime) -> Iterator[Gap]:
    """Yield a gap for each operator that has batches which could not be stored."""
    managers = managers.annotate(first_aside=Min("set_aside__at"), last_aside=Max("set_aside__at"))
    for operator, affected in _by_operator(managers.filter(last_aside__gt=since)):
        # Old set-aside batches are pruned, so the count comes from `IngestState`.
        records = sum(manager.ingest_state.records_set_aside for manager in affected)
        start = min(manager.first_aside for manager in affected)
        end = max(manager.last_aside for manager in affected)
        message = (
            f"{_records_were(records)} set aside {_period(start, end)}, because storing failed. "
            "The operator's own work was not affected."
        )
        yield Gap(operator, "set aside", start, end, message)


def _killed(managers: QuerySet[Manager], since: datetime, now: datetime) -> Iterator[Gap]:
    """Yield a gap for each manager that did not exit cleanly.

    A manager that is only silent gets its gap once another manager has taken over.
    """
    gone = managers.exclude(exit=Manager.Exit.CLEAN).exclude(
        exit="", last_seen__gte=now - SILENT_AFTER
    )
    for operator_id in set(gone.values_list("operator", flat=True)):
        peers = Manager.objects.filter(operator=operator_id)
        # A crash loop leaves thousands of managers, so skip those whose successor started before
        # `since`.
        earlier = peers.filter(started_at__lte=since).aggregate(at=Max("started_at"))["at"]
        recent = Q(last_seen__gte=earlier) if earlier else Q()
        yield from _until_successors(gone.filter(recent, operator=operator_id), peers, since)


def _until_successors(
    gone: QuerySet[Manager], peers: QuerySet[Manager], since: datetime
) -> Iterator[Gap]:
    """Yield a gap for each dead manager, from its last record until a successor took over."""
    if not (killed := list(gone)):
        return
    peers = peers.filter(last_seen__gt=min(each.last_seen for each in killed))
    times = list(peers.values_list("started_at", "ingest_state__first_led_at"))
    starts, leads = sorted(start for start, _ in times), sorted(led for _, led in times if led)
    for manager in killed:
        # A leader's successor may be a standby that started long ago.
        next_lead = _first_after(leads, manager.last_seen) if manager.leader else None
        takeovers = (_first_after(starts, manager.last_seen), next_lead)
        end = min(filter(None, takeovers), default=manager.last_seen if manager.exit else None)
        if end and end > since:
            last_record = manager.ingest_state.last_record_at or manager.started_at
            start = min(last_record, manager.pending_since or last_record, end)
            message = (
                f"Records may be missing {_period(start, end)}. The manager on {manager.host} "
                "ended without a clean exit, so what it had not yet sent is lost."
            )
            yield Gap(manager.operator, "unsent", start, end, message)


def _first_after(times: list[datetime], moment: datetime) -> datetime | None:
    index = bisect_right(times, moment)
    return times[index] if index < len(times) else None


def _stopped_early(managers: QuerySet[Manager], since: datetime) -> Iterator[Gap]:
    """Yield gaps for managers that exited cleanly, but whose last batches are not stored."""
    stopped = managers.filter(exit=Manager.Exit.CLEAN, last_seen__gt=since, records_pending__gt=0)
    for manager in stopped.filter(batches_made__gt=F("ingest_state__stored_through")):
        start, end = manager.pending_since or manager.last_seen, manager.last_seen
        message = (
            f"Records are missing {_period(start, end)}. The manager on {manager.host} stopped "
            "before they were stored. They will be stored later if they reached Redis."
        )
        yield Gap(manager.operator, "unsent", start, end, message)


def _records_were(count: int) -> str:
    return "1 record was" if count == 1 else f"{count:,} records were"


def _period(start: datetime, end: datetime) -> str:
    first, last = exact(start), exact(end)
    return f"at {first}" if first == last else f"from {first} to {last}"
