"""Decides which health to show for a stored object, as a stored health may be out of date."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, TypeAlias

from django.db.models import Case, DateTimeField, F, Func, IntegerField, QuerySet, Value, When
from django.db.models.functions import Coalesce

from controllers_app.fleet.managers import Managers
from controllers_app.models import Controller, ObservedKind, Reconcile, TrackedObject
from core_app.times import from_epoch
from pilothouse.reports.health import WORST_FIRST, Health, JudgedKind, Reason

# The `shown_health` of an object that is gone. Any other value is an index of `WORST_FIRST`.
GONE = len(WORST_FIRST)

_Owner: TypeAlias = tuple[int | None, int | None]  # The ids of a controller and an observed kind.
RunKey: TypeAlias = tuple[int, str, str, float]  # A controller's id, namespace, name and `run_at`.


@dataclass(frozen=True)
class ShownHealth:
    health: Health | None  # None if the object is gone.
    reasons: list[Reason] = field(default_factory=list)
    unknown_because: str = ""  # Says why the stored health is out of date, if it is.


class _TimeById(Func):
    """Maps the id in a column to a time. It is much quicker than a `When` for each id."""

    output_field = DateTimeField()

    def __init__(self, column: str, times: dict[int, datetime]) -> None:
        super().__init__(F(column))
        self.times = times

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **options: Any) -> Any:
        if not self.times:
            return "CAST(NULL AS timestamptz)", ()
        column, params = compiler.compile(self.source_expressions[0])
        branches = " ".join(f"WHEN {pk:d} THEN %s" for pk in self.times)
        times = map(connection.ops.adapt_datetimefield_value, self.times.values())
        return f"CASE {column} {branches} END", (*params, *times)


class ObjectHealth:
    """The current health of stored objects. Make one for each request, as it caches its reads.

    A stored health is current only if a live leader is judging the object's kind, and judged the
    object after it began to do so. `of` applies that rule to one row, and `annotate` to a query.
    """

    def __init__(self, managers: Managers) -> None:
        self._managers = managers

    def of(self, row: TrackedObject) -> ShownHealth:
        if row.is_gone:
            return ShownHealth(None)
        since = self._current_since.get((row.controller_id, row.observed_id))
        if since and row.judged_at and row.judged_at >= since:
            return ShownHealth(WORST_FIRST[row.health], row.reasons)
        return ShownHealth("unknown", unknown_because=self._why_unknown(row))

    def annotate(self, rows: QuerySet[TrackedObject]) -> QuerySet[Any]:
        """Add `shown_health` to the rows, by which they can be counted, filtered and ordered."""
        current = self._current_since.items()
        since = Coalesce(
            _TimeById("controller", {pk: at for (pk, _), at in current if pk}),
            _TimeById("observed", {pk: at for (_, pk), at in current if pk}),
        )
        shown = Case(
            When(is_gone=True, then=Value(GONE)),
            When(judged_at__gte=since, then=F("health")),
            default=Value(int(TrackedObject.Health.UNKNOWN)),
            output_field=IntegerField(),
        )
        annotated: QuerySet[Any] = rows.annotate(shown_health=shown)
        return annotated

    @cached_property
    def _current_since(self) -> dict[_Owner, datetime]:
        """For each controller and observed kind, the time from which a stored health is current."""
        return {
            owner: from_epoch(entry["since"])
            for owner, entry in self.judged.items()
            if not entry["blind_because"]
        }

    @cached_property
    def judged(self) -> dict[_Owner, JudgedKind]:
        """The kinds that live leaders judge, by the id of the controller or observed kind."""
        owners: dict[tuple[object, ...], _Owner] = {}
        for pk, *name in Controller.objects.values_list("pk", "operator", "key"):
            owners[tuple(name)] = pk, None
        for pk, *kind in ObservedKind.objects.values_list("pk", "operator", "api_version", "kind"):
            owners[tuple(kind)] = None, pk
        found = {}
        for operator, snapshot in self._managers.live_leaders.items():
            for entry in snapshot["judged"]:
                key: tuple[object, ...] = operator, entry["api_version"], entry["kind"]
                if entry["controller"]:
                    key = operator, entry["controller"]
                if key in owners:
                    found[owners[key]] = entry
        return found

    def _why_unknown(self, row: TrackedObject) -> str:
        if entry := self.judged.get((row.controller_id, row.observed_id)):
            return entry["blind_because"] or "The manager has not judged this object yet."
        if row.operator_id in self._managers.live_leaders:
            if row.observed_id:
                return "The manager is not observing this kind."
            return "The manager is not judging the objects of this controller."
        if main := self._managers.main_manager(row.operator_id):
            if main.leader:
                return main.detail or "The manager has not sent its first report yet."
            return "No manager of this operator is leading."
        if self._managers.managers_of(row.operator_id):
            return "The manager is silent, so nothing current is known about this object."
        return "No manager is running this operator."


def run_ids(keys: Iterable[RunKey]) -> dict[RunKey, int]:
    """Return the ids of the runs that are still stored, in one query."""
    wanted = {(*key[:3], from_epoch(key[3])): key for key in keys}
    runs = Reconcile.objects.filter(
        controller__in={key[0] for key in wanted}, started_at__in={key[3] for key in wanted}
    )
    found = runs.order_by().values_list("pk", "controller", "namespace", "name", "started_at")
    return {wanted[run[1:]]: run[0] for run in found if run[1:] in wanted}
