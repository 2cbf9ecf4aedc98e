"""Stores a manager's scraped metrics, and the controllers and webhooks that the metrics name."""

from django.db.models import Q
from django.utils import timezone

from controllers_app.fleet.health import is_alive
from controllers_app.fleet.registration import retire
from controllers_app.models import Cluster, Manager, Operator, ScrapeTarget
from pilothouse.reports.scrapes import ScrapeStatus
from pilothouse.reports.snapshot import Snapshot

_MAX_WORKERS = 2**31 - 1  # The largest number that the column holds.


def sync_scrape_targets(manager: Manager, snapshot: Snapshot) -> None:
    """Store the readings in a manager's snapshot. Call it in a transaction."""
    targets = ScrapeTarget.objects.filter(scraper=manager.operator_id)
    readings = {each["name"]: each for each in snapshot["scrapes"]}
    for unread in targets.exclude(name__in=readings):
        if unread.manager_id and (snapshot["leader"] or unread.manager_id == manager.identity):
            targets.filter(pk=unread.pk).update(manager=None)
        if snapshot["leader"]:  # Only a leader scrapes, so the --scrape option has been removed.
            for operator in unread.operators.filter(retired_at=None):
                retire(operator)
    for name, reading in readings.items():
        target, _ = ScrapeTarget.objects.update_or_create(
            {"manager": manager, "reading": reading}, scraper=manager.operator, name=name
        )
        if listed := _operator_for(target, manager.operator.cluster):
            _list_controllers(listed, reading)
            _list_webhooks(listed, reading)


def _operator_for(target: ScrapeTarget, cluster: Cluster | None) -> Operator | None:
    """Return the `Operator` row for the target, or None if another operator uses its name."""
    if current := target.operators.filter(cluster=cluster, retired_at=None).first():
        return current
    revision = max((row.revision for row in Operator.lock_all(target.name)), default=0)
    named = Operator.objects.filter(name=target.name)
    row = (
        named.filter(cluster=cluster).first()
        or named.filter(Q(cluster=None) | Q(scrape_target=target)).first()
        or Operator.objects.get_or_create(
            {"scrape_target": target, "revision": revision}, name=target.name, cluster=cluster
        )[0]
    )
    if row.scrape_target != target and _is_in_use(row):
        return None
    for on_former_cluster in target.operators.filter(retired_at=None).exclude(pk=row.pk):
        retire(on_former_cluster)
    row.scrape_target, row.cluster, row.retired_at = target, cluster, None
    row.save(update_fields=["scrape_target", "cluster", "retired_at"])
    return row


def _is_in_use(operator: Operator) -> bool:
    if operator.retired_at or operator.scrape_target is None:
        return not operator.retired_at
    reader = Manager.objects.filter(identity=operator.scrape_target.manager_id or "").first()
    return reader is not None and is_alive(reader, timezone.now())


def _list_controllers(operator: Operator, reading: ScrapeStatus) -> None:
    listed = operator.controllers.filter(removed_at=None)
    known = dict(listed.values_list("key", "workers"))
    workers = {c["name"]: min(c["workers"] or 0, _MAX_WORKERS) for c in reading["controllers"]}
    if reading["state"] != "running":
        # The known controllers are shown as offline. If no controller is known, a placeholder row
        # shows why the target cannot be read.
        workers = known or {operator.name: 0}
    if workers == known:
        return
    for name, count in workers.items():
        fields = {"name": name, "workers": count, "removed_at": None, "forgotten": False}
        operator.controllers.update_or_create(key=name, defaults=fields)
    # A scraped controller has no history, so a removed controller need not stay listed.
    listed.exclude(key__in=workers).update(removed_at=timezone.now(), forgotten=True)


def _list_webhooks(operator: Operator, reading: ScrapeStatus) -> None:
    listed = operator.webhooks.filter(removed_at=None)
    paths = {each["name"] for each in reading["webhooks"]}
    if reading["state"] != "running" or paths == set(listed.values_list("path", flat=True)):
        return
    for path in sorted(paths):
        operator.webhooks.update_or_create(path=path, defaults={"removed_at": None})
    listed.exclude(path__in=paths).update(removed_at=timezone.now())
