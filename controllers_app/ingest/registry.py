"""Turn a manager's controllers and conflicts into rows."""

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
    """The part of a controller's report that only a change of code or flags can alter."""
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
    # One whose kind was never known has had no run, so there is no history to list it for.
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
    """Names are added and never dropped, as history may hold objects of a kind no longer used."""
    if any(each not in operator.kinds for each in kinds):
        merged = {(each["api_version"], each["kind"]): each for each in (*operator.kinds, *kinds)}
        Operator.objects.filter(pk=operator.pk).update(kinds=list(merged.values()))
