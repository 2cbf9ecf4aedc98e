"""Compares an operator's reconciles before a deploy with those after it."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Min
from django.utils import timezone

from controllers_app.models import Deploy, Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.rollups import Stats
from core_app.times import from_epoch

# This much time is compared on each side of a deploy, unless another deploy is closer.
COMPARED = timedelta(hours=1)
LATE_RECORDS = timedelta(minutes=15)  # A record may take this long to be stored.


@dataclass(frozen=True)
class Side:
    """The reconciles of the period before a deploy, or of the period after it."""

    since: datetime
    until: datetime
    by_controller: dict[int, Stats]

    @property
    def seconds(self) -> float:
        return (self.until - self.since).total_seconds()

    @property
    def stats(self) -> Stats:
        return replace(Stats.sum(list(self.by_controller.values())), seconds=self.seconds)

    def of(self, controller_id: int) -> Stats:
        return self.by_controller.get(controller_id) or Stats({}, seconds=self.seconds)


def before_and_after(deploy: Deploy) -> tuple[Side, Side]:
    if deploy.figures:
        return _from_json(deploy.figures[0]), _from_json(deploy.figures[1])
    others, at = Deploy.objects.filter(operator=deploy.operator_id), deploy.at
    earlier = others.filter(at__lt=at).aggregate(at=Max("at"))["at"] or at - COMPARED
    later = others.filter(at__gt=at).aggregate(at=Min("at"))["at"] or max(timezone.now(), at)
    owners = list(deploy.operator.controllers.values_list("pk", flat=True))

    def side(since: datetime, until: datetime) -> Side:
        stats = RECONCILE_ROLLUPS.between(Reconcile.objects.all(), owners, since, until)
        return Side(since, until, stats)

    return side(max(earlier, at - COMPARED), at), side(at, min(later, at + COMPARED))


def settle_figures() -> Iterable[int]:
    """Store each deploy's figures once they are final, before the roll-ups are pruned."""
    over = timezone.now() - COMPARED - LATE_RECORDS
    for deploy in Deploy.objects.filter(figures__isnull=True, at__lt=over):
        figures = [_to_json(side) for side in before_and_after(deploy)]
        yield Deploy.objects.filter(pk=deploy.pk).update(figures=figures)


def _to_json(side: Side) -> list[Any]:
    stats = [(pk, asdict(each)) for pk, each in side.by_controller.items()]
    return [side.since.timestamp(), side.until.timestamp(), stats]


def _from_json(stored: list[Any]) -> Side:
    since, until, stats = stored
    return Side(from_epoch(since), from_epoch(until), {pk: Stats(**each) for pk, each in stats})
