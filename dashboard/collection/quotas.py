"""Lists the tables that are pruned, and chooses the rows to delete from a table over its limit.

Every row has an owner: a controller, a webhook path, an observed kind or an operator. Each owner
may keep an equal share of the limit. The part of a share that an owner does not use goes to the
other owners. Only an owner that is above its share loses rows.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from django.conf import settings
from django.db.models import Count, Q, QuerySet

from controllers_app.models import (
    Change,
    Deploy,
    Finding,
    Reconcile,
    RelatedObject,
    SetAsideBatch,
    StartChange,
    TrackedObject,
)
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.rollups import Rollups
from webhooks_app.models import ADMISSION_ROLLUPS, Admission

CHUNK = 1000
SET_ASIDE_KEPT = 100
DEPLOYS_KEPT = 5000
START_CHANGES_KEPT = 200_000
RESOLVED_FINDINGS_KEPT = 5000
# This fraction of an owner's share is reserved for its newest successes, however many failures the
# owner has.
SUCCESS_SHARE = 0.1

_EXISTS = Q(is_gone=False, controller__removed_at=None)
_FAILING = _EXISTS & Q(rank=TrackedObject.Rank.FAILING)
# The rows of these objects are never pruned. A manager reports an object's health only when it
# changes, so a pruned row would not come back.
KEPT_OBJECTS = _FAILING | _EXISTS & Q(judged_at__isnull=False)


@dataclass(frozen=True)
class PrunedTable:
    rows: QuerySet[Any]  # The rows that may be pruned.
    owner: str  # The name of the field that holds a row's owner.
    time: str  # The name of the field that holds a row's time.
    cap: int  # The most rows that the table may hold.
    rollups: Rollups | None = None  # The table's roll-ups, which say which outcomes are failures.
    # Returns the ids of rows that only the size limit may delete.
    spared: Callable[[], Collection[int]] = frozenset

    def counts(self) -> dict[int | None, int]:
        return dict(self.rows.order_by().values_list(self.owner).annotate(Count("id")))

    def owned_by(self, owner: int | None) -> QuerySet[Any]:
        return self.rows.filter(**{self.owner: owner})

    def excess_ids(self, owner: int | None, count: int, share: int, *, spare: bool) -> list[int]:
        """Return the ids to delete so that an owner with `count` rows keeps `share` of them.

        Successes are deleted before failures, and older rows before newer ones. Spared rows are
        kept if `spare` is set, and are otherwise deleted last.
        """
        rows, spared = self.owned_by(owner).order_by(self.time, "id"), self.spared()
        stages = [(rows, count, spared)] + [(rows, count, ())] * (not spare)
        if self.rollups:
            # With `exclude`, SQLite reads the rows in index order. With `outcome__in`, it would
            # sort them all.
            successes = rows.exclude(outcome__in=self.rollups.failures)
            failures = rows.exclude(outcome__in={*self.rollups.outcomes} - {*self.rollups.failures})
            unreserved = successes.count() - int(share * SUCCESS_SHARE)
            stages[:0] = [(successes, unreserved, spared), (failures, count, spared)]
        chosen: dict[int, None] = {}
        for among, most, skipped in stages:
            if (wanted := min(most, count - share - len(chosen))) > 0:
                ids = among.values_list("pk", flat=True)[: wanted + len(skipped) + len(chosen)]
                fresh = (pk for pk in ids if pk not in skipped and pk not in chosen)
                chosen |= dict.fromkeys(islice(fresh, wanted))
        return list(chosen)


def history_tables() -> list[PrunedTable]:
    """Return the tables whose rows are kept for PILOTHOUSE_RETENTION."""
    cap = settings.MAX_RECORDS
    runs = Reconcile.objects.all()
    return [
        PrunedTable(
            runs, "controller", "started_at", cap, RECONCILE_ROLLUPS, _last_runs_of_failing
        ),
        PrunedTable(Admission.objects.all(), "webhook", "started_at", cap, ADMISSION_ROLLUPS),
        PrunedTable(Change.objects.all(), "observed", "started_at", cap),
        PrunedTable(TrackedObject.objects.exclude(KEPT_OBJECTS), "controller", "updated_at", cap),
        PrunedTable(RelatedObject.objects.all(), "controller", "seen_at", cap),
        PrunedTable(SetAsideBatch.objects.all(), "manager__operator", "at", SET_ASIDE_KEPT),
    ]


def pruned_tables() -> list[PrunedTable]:
    return [
        *history_tables(),
        PrunedTable(
            Finding.objects.resolved(), "controllers", "first_seen", RESOLVED_FINDINGS_KEPT
        ),
        PrunedTable(Deploy.objects.all(), "operator", "at", DEPLOYS_KEPT),
        PrunedTable(StartChange.objects.all(), "controller", "at", START_CHANGES_KEPT),
    ]


def _last_runs_of_failing() -> set[int]:
    failing: QuerySet[Any] = TrackedObject.objects.filter(_FAILING).with_last_run()
    return set(failing.order_by().values_list("last_run_id", flat=True))


def delete(rows: QuerySet[Any], ids: Sequence[int]) -> Iterator[int]:
    """Delete the given ids that are still among `rows`, and yield each chunk's size."""
    for start in range(0, len(ids), CHUNK):
        yield rows.filter(pk__in=ids[start : start + CHUNK]).delete()[0]
