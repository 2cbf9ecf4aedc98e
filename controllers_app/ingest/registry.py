"""Stores the controllers, conflicts and kinds that a manager's snapshot lists."""

from collections import Counter
from collections.abc import Sequence

from django.utils import timezone

from controllers_app.models import Conflict, Controller, Operator
from pilothouse.reports import snapshot as wire

_REGISTERED = wire.ControllerInfo.__annotations__.keys() - {
    "key",
    "state",
    "detail",
    "when",
    "mappers",
    "where",
}


def registration(info: wire.ControllerInfo) -> dict[str, object]:
    """Return the controller's columns that change only with the operator's code or flags."""
    return {name: value for name, value in info.items() if name in _REGISTERED}


def sync_controllers(operator: Operator, controllers: Sequence[wire.ControllerInfo]) -> None:
    for info in controllers:
        Controller.objects.update_or_create(
            operator=operator,
            key=info["key"],
            defaults={**registration(info), "removed_at": None, "forgotten": False},
        )
    removed = operator.controllers.exclude(key__in=[info["key"] for info in controllers])
    removed.filter(removed_at=None).update(removed_at=timezone.now())
    # A controller whose kind was never resolved has no history, so it need not stay listed.
    removed.filter(kind="").update(forgotten=True)


def sync_conflicts(operator: Operator, conflicts: Sequence[wire.Conflict]) -> None:
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for conflict in conflicts:
        code, subject = conflict["code"], conflict["subject"]
        seen[code, subject] += 1
        row, _ = Conflict.objects.update_or_create(
            dict(conflict),
            operator=operator,
            code=code,
            subject=subject,
            occurrence=seen[code, subject],
        )
        kept.append(row.pk)
    operator.conflicts.exclude(pk__in=kept).delete()


def sync_kinds(operator: Operator, kinds: Sequence[wire.KindNames]) -> None:
    """Add the snapshot's kinds to the operator's list of kinds.

    No kind is ever removed, because history may still hold objects of that kind.
    """
    if any(each not in operator.kinds for each in kinds):
        merged = {(each["api_version"], each["kind"]): each for each in (*operator.kinds, *kinds)}
        Operator.objects.filter(pk=operator.pk).update(kinds=list(merged.values()))
