"""Registers a manager in the database, and retires managers and operators that are gone."""

from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from controllers_app.fleet.clusters import assign_operator
from controllers_app.models import IngestState, Manager, Operator
from pilothouse.reports.clusters import ClusterIdentity
from pilothouse.reports.pauses import PAUSES_TRUSTED_FOR

PRESUMED_DEAD_AFTER = timedelta(seconds=PAUSES_TRUSTED_FOR, minutes=5)


@transaction.atomic
def register(
    operator_name: str,
    identity: str,
    *,
    data_folder: str,
    leader_elect: bool,
    cluster: ClusterIdentity | None = None,
) -> Manager:
    """Create or update a manager's row. A manager calls this again when its cluster answers.

    A manager must register, then read its pauses, and only then reconcile. So a pause that exists
    now counts as acknowledged, and a later pause waits for this manager's acknowledgement.
    """
    # Rows of format 1 lack the folder's random id, which follows the "#".
    folders = [each for each in (data_folder, data_folder.rpartition("#")[0]) if each]
    earlier = Manager.objects.filter(data_folder__in=folders).exclude(identity=identity)
    operator = assign_operator(operator_name, cluster, earlier)
    now = timezone.now()
    manager, _ = Manager.objects.get_or_create(
        identity=identity,
        defaults={
            "operator": operator,
            "data_folder": data_folder,
            "leader_elect": leader_elect,
            "revision": operator.revision,
            "started_at": now,
            "last_seen": now,
        },
    )
    IngestState.objects.get_or_create(manager=manager)
    if manager.operator_id != operator.pk:
        _move(manager, operator)
    earlier.filter(exit="").update(exit=Manager.Exit.REPLACED)
    _retire_if_stopped(Operator.objects.filter(pk__in=earlier.values("operator")))
    return manager


def _move(manager: Manager, operator: Operator) -> None:
    """Move a manager to the operator's row on another cluster.

    The old row is retired if it never had a cluster's uid, and has no other manager.
    """
    left, manager.operator = manager.operator, operator
    manager.save(update_fields=["operator"])
    if not (left.reported_uid or left.managers.filter(exit="").exists()):
        retire(left)
        left.controllers.filter(reconciles=None).update(forgotten=True)


def retire_silent_peers(leader: Manager) -> None:
    """Mark long-silent managers that share the leader's Lease as replaced.

    Such a manager cannot reconcile without the Lease. If it sends another heartbeat, it is listed
    again.
    """
    peers = Manager.objects.filter(operator=leader.operator_id, lease=leader.lease)
    long_silent = peers.filter(exit="", last_seen__lt=timezone.now() - PRESUMED_DEAD_AFTER)
    long_silent.exclude(lease="").update(exit=Manager.Exit.REPLACED)


def retire_unheard_operators() -> None:
    """Retire the operators whose last manager has been pruned."""
    _retire_if_stopped(Operator.objects.filter(managers=None, scrape_target=None))


@transaction.atomic
def retire(operator: Operator) -> None:
    """Take an operator out of the verdict and the counts. Its history and pauses stay."""
    now = timezone.now()
    Operator.objects.filter(pk=operator.pk).update(retired_at=now, registry_digest="")
    operator.controllers.filter(removed_at=None).update(removed_at=now)
    operator.conflicts.all().delete()
    for finding in operator.findings.open():
        finding.close(now, abandoned=True)
    if operator.scraped:
        # A controller without a kind has no history, so it need not stay listed.
        operator.controllers.filter(kind="").update(forgotten=True)
    for scraped in Operator.objects.filter(scrape_target__scraper=operator, retired_at=None):
        retire(scraped)


def _retire_if_stopped(operators: QuerySet[Operator]) -> None:
    for operator in operators.filter(retired_at=None).exclude(managers__exit=""):
        retire(operator)
