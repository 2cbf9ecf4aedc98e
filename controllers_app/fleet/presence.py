"""Registering a manager in the database, and retiring one that never reported its exit."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from controllers_app.models import Feed, Manager, Operator
from pilothouse.reports.pauses import PAUSES_TRUSTED_FOR

PRESUMED_DEAD_AFTER = timedelta(seconds=PAUSES_TRUSTED_FOR, minutes=5)


@transaction.atomic
def register(operator_name: str, identity: str, *, home: str, leader_elect: bool) -> Manager:
    """Record a manager. It must do this before it reads the pauses, and that before it reconciles.

    In that order, a pause either exists now and will be read before the first run, so it counts as
    acknowledged, or comes later and waits for this manager.
    """
    operator, _ = Operator.objects.get_or_create(name=operator_name)
    now = timezone.now()
    manager, _ = Manager.objects.get_or_create(
        identity=identity,
        defaults={
            "operator": operator,
            "home": home,
            "leader_elect": leader_elect,
            "revision": operator.revision,
            "started_at": now,
            "last_seen": now,
        },
    )
    Feed.objects.get_or_create(manager=manager)
    if home:
        predecessors = Manager.objects.filter(home=home, exit="").exclude(pk=manager.pk)
        predecessors.update(exit=Manager.Exit.REPLACED)
    return manager


def retire_silent_peers(leader: Manager) -> None:
    """Give up on the operator's managers that have long been silent. A heartbeat undoes this."""
    Manager.objects.filter(
        operator=leader.operator_id, exit="", last_seen__lt=timezone.now() - PRESUMED_DEAD_AFTER
    ).update(exit=Manager.Exit.REPLACED)
