"""Counts objects by health.

An object has a row for each controller or observer that judges it. It is counted once, by the row
with the worst health.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from django.db.models import BigIntegerField, Case, Count, F, Min, Q, QuerySet, Value, When
from django.db.models.functions import Cast

from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_health import ObjectHealth
from controllers_app.models import Controller, ObservedKind, Operator, TrackedObject
from core_app.cluster_filter import filter_by_cluster
from pilothouse.reports.health import WORST_FIRST, Health

_ID_RANGE = 2**48  # A health and an id are packed into one number, so that one MIN finds the row.


class Judge(NamedTuple):
    """Identifies the controller or observed kind that judged a row. One of the two ids is None."""

    controller: int | None
    observed: int | None


class ClusterKind(NamedTuple):
    """A kind on one cluster, whatever its version."""

    cluster: int | None
    group: str
    kind: str


class DistinctObjects:
    """The objects on the managers' cluster, or on all. Make one for each request."""

    def __init__(self, managers: Managers) -> None:
        self.health, self._cluster = ObjectHealth(managers), managers.cluster
        columns = "pk", "operator__cluster", "api_version", "kind"
        self.kinds: dict[Judge, ClusterKind] = {}
        for pk, *kind in Controller.objects.filter(removed_at=None).values_list(*columns):
            self.kinds[Judge(pk, None)] = _cluster_kind(*kind)
        for pk, *kind in ObservedKind.objects.values_list(*columns):
            self.kinds[Judge(None, pk)] = _cluster_kind(*kind)

    def rows(self) -> QuerySet[Any]:
        """Return the rows of current controllers and observers, each with its `shown_health`."""
        rows = self.health.annotate(TrackedObject.objects.current())
        if not self._cluster:
            return rows
        # A list of ids is much quicker than a join.
        operators = filter_by_cluster(Operator.objects.all(), self._cluster)
        return rows.filter(operator__in=list(operators))

    def worst_of(self, rows: QuerySet[Any]) -> QuerySet[Any]:
        """Keep only the worst row of each object.

        Rows are compared only for the kinds that have several controllers or observers.
        """
        judges: dict[ClusterKind, list[Judge]] = defaultdict(list)
        for judge, kind in self.kinds.items():
            judges[kind].append(judge)
        shared = [each for each in judges.values() if len(each) > 1]
        if not shared:
            return rows
        is_shared = judged_by([judge for each in shared for judge in each])
        kind_number = Case(*(When(judged_by(each), then=Value(n)) for n, each in enumerate(shared)))
        packed = Cast("shown_health", BigIntegerField()) * _ID_RANGE + F("id")
        objects = rows.filter(is_shared).order_by().values("namespace", "name", number=kind_number)
        worst = objects.annotate(worst=Min(packed) % _ID_RANGE).values("worst")
        return rows.filter(~is_shared | Q(pk__in=worst))

    def key_of(self, row: TrackedObject) -> tuple[object, ...]:
        """Return a key that all the rows of one object share."""
        judge = Judge(row.controller_id, row.observed_id)
        return self.kinds.get(judge, judge), row.namespace, row.name


def count_by_health(managers: Managers) -> dict[Health, int]:
    """Count the objects that exist, each by its worst health. The worst health comes first."""
    objects = DistinctObjects(managers)
    rows = objects.worst_of(objects.rows().filter(is_gone=False))
    counts = rows.order_by("shown_health").values_list("shown_health").annotate(Count("id"))
    return {WORST_FIRST[rank]: count for rank, count in counts}


def count_by_controller(
    managers: Managers, only: Controller | None = None
) -> dict[int, Counter[Health]]:
    """Count each controller's objects by health. A controller without objects has no counts."""
    rows = DistinctObjects(managers).rows().filter(is_gone=False)
    rows = rows.filter(controller=only) if only else rows.exclude(controller=None)
    groups = rows.order_by().values_list("shown_health", "controller").annotate(Count("id"))
    found: dict[int, Counter[Health]] = defaultdict(Counter)
    for rank, controller, count in groups:
        found[controller][WORST_FIRST[rank]] = count
    return found


def judged_by(judges: Collection[Judge]) -> Q:
    """Return the condition for the rows of these controllers and observed kinds."""
    controllers = [each.controller for each in judges if each.controller]
    observed = [each.observed for each in judges if each.observed]
    return Q(controller__in=controllers) | Q(observed__in=observed)


def _cluster_kind(cluster: int | None, api_version: str, kind: str) -> ClusterKind:
    return ClusterKind(cluster, api_version.rpartition("/")[0], kind)
