"""Counting a search's matches from the records themselves, for as long as a request may take."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Case, Count, When
from django.utils import timezone

from core_app.search.scan import Row, Scan

# A count that runs out of time is cut back to one of these ages, so that it holds still.
_AGES = tuple(timedelta(minutes=minutes) for minutes in (5, 15, 60, 360, 1440))


@dataclass(frozen=True)
class Tally:
    counts: Mapping[tuple[int, str], int]  # by the owner's id and the outcome
    back_to: datetime | None = None  # set if older records were not counted

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def tally_of(scan: Scan[Row]) -> Tally:
    now = timezone.now().replace(microsecond=0)
    edges = [now - age for age in _AGES]
    band = Case(
        *(When(started_at__gte=edge, then=n) for n, edge in enumerate(edges)), default=len(edges)
    )
    bands: list[Counter[tuple[int, str]]] = [Counter() for _ in range(len(edges) + 1)]
    for stretch in scan:
        rows = stretch.prefetch_related(None).order_by().annotate(band=band)
        groups = rows.values_list("band", scan.rows.model.OWNER, "outcome").annotate(
            count=Count("*")
        )
        for number, owner_id, outcome, count in groups:
            bands[number][owner_id, outcome] += count
    if scan.stopped is None:
        return Tally(sum(bands, Counter()))
    whole = sum(edge > scan.stopped.at for edge in edges)
    if counts := sum(bands[:whole], Counter[tuple[int, str]]()):
        return Tally(counts, edges[whole - 1])
    return Tally(sum(bands, Counter()), scan.stopped.at)
