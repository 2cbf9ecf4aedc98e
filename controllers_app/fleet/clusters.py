"""Finds the `Cluster` and the `Operator` row that a manager belongs to. See docs/clusters.md."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from controllers_app.fleet.health import is_alive
from controllers_app.models import Cluster, Manager, Operator, Pause
from pilothouse.reports.clusters import IN_CLUSTER, ClusterIdentity

_MAX_REPORTED = 50  # addresses of one cluster, and as many names
_ADVISORY_LOCK = 0x706C616365


def assign_operator(
    name: str, reported: ClusterIdentity | None, identity: str, earlier: QuerySet[Manager]
) -> Operator:
    """Return the operator's row on the reported cluster. Call it in a transaction.

    `identity` is the manager's, and `earlier` has the managers that used its data folder before.
    """
    if connection.vendor == "postgresql":  # There may be no row to lock yet.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
    rows = Operator.lock_all(name)
    if reported and reported.has_answered:
        row = _row_on_cluster(name, rows, reported, identity, earlier)
    else:
        row = _row_while_waiting(name, rows, reported or ClusterIdentity(""))
    row.revision = max((each.revision for each in rows), default=0)
    row.retired_at = row.scrape_target = None
    row.save()
    if row.cluster:
        # Pauses may now reach this cluster that did not before, so its managers must reread them.
        for neighbour in row.cluster.operators.order_by("name").values_list("name", flat=True):
            Operator.lock_all(neighbour)
            Operator.raise_revision(neighbour)
        row.refresh_from_db(fields=["revision"])
    return row


def identify(operator_name: str, reported: ClusterIdentity) -> Cluster:
    """Return the reported cluster, updated with the report or else new. Nothing is saved."""
    with_uid = Cluster.objects.filter(uid=reported.uid).first()
    cluster = with_uid or _by_name_or_address(operator_name, reported) or Cluster()
    cluster.uid = reported.uid or cluster.uid
    cluster.reported_addresses = _with_latest(cluster.reported_addresses, reported.address)
    cluster.reported_names = _with_latest(cluster.reported_names, reported.name)
    return cluster


def _by_name_or_address(operator_name: str, reported: ClusterIdentity) -> Cluster | None:
    """Find the cluster that has the given --cluster-name, or else the same address.

    A cluster with another uid never matches. If several have the address, the operator's own wins,
    and then the newest.
    """
    clusters = Cluster.objects.filter(uid=None) if reported.uid else Cluster.objects.all()
    if reported.is_named and (named := clusters.filter(name=reported.name).first()):
        return named
    newest_first = clusters.order_by("-pk")
    candidates = chain(newest_first.filter(operators__name=operator_name), newest_first)
    if not reported.in_cluster:
        return next((c for c in candidates if reported.address in c.reported_addresses), None)
    # A pod's address is the same in every cluster, so it identifies none.
    is_anonymous = not (reported.uid or reported.name)
    return next((each for each in candidates if each.is_anonymous and is_anonymous), None)


def _row_while_waiting(name: str, rows: list[Operator], reported: ClusterIdentity) -> Operator:
    """Choose where to list a manager until its cluster answers. It reconciles nothing meanwhile."""
    if len(rows) == 1 and not reported.name:
        return rows[0]
    expected = _by_name_or_address(name, replace(reported, is_named=True))
    by_cluster = {row.cluster: row for row in rows}
    return by_cluster.get(expected) or by_cluster.get(None) or Operator(name=name)


def _row_on_cluster(
    name: str,
    rows: list[Operator],
    reported: ClusterIdentity,
    identity: str,
    earlier: QuerySet[Manager],
) -> Operator:
    by_cluster = {row.cluster: row for row in rows}
    known_without_uid = _by_name_or_address(name, reported)
    cluster = identify(name, reported)
    if reported.is_named or not cluster.name:
        cluster.name = _unused_name(cluster, reported.name)
    cluster.save()

    row = by_cluster.get(cluster)
    if row is None and known_without_uid:
        row = by_cluster.get(known_without_uid)
    if row is None:  # This is the operator's first appearance on the cluster.
        row = _take_over_unidentified(rows, reported) or Operator(name=name)
        for old in _replaced_clusters(rows, cluster, reported, identity, earlier):
            cluster.predecessors = sorted({*cluster.predecessors, *old.predecessors, old.pk})
        cluster.save(update_fields=["predecessors"])
    row.cluster = cluster
    return row


def _take_over_unidentified(rows: list[Operator], reported: ClusterIdentity) -> Operator | None:
    """Return the operator's row from before anything identified its cluster, if it has one."""
    for row in rows:
        if row.cluster is None:
            return row
        if row.cluster.is_anonymous and reported.in_cluster:
            # Pods of several clusters may have shared the row, so its pauses held on them all.
            Pause.objects.active().filter(controller__operator=row).update(all_clusters=True)
            return row
    return None


def _replaced_clusters(
    rows: list[Operator],
    new: Cluster,
    reported: ClusterIdentity,
    identity: str,
    earlier: QuerySet[Manager],
) -> Iterable[Cluster]:
    """Yield the operator's clusters that `new` may replace, now that the operator appears on it.

    One may be replaced if its manager had the same data folder, or if it was given the same
    --cluster-name and has no running manager. Two uids with no name in common rule that out.
    """
    now = timezone.now()
    for row in rows:
        old = row.cluster
        if old is None or (old.uid and new.uid and not old.shares_name_with(new)):
            continue
        others = row.managers.filter(exit="").exclude(identity=identity)
        is_running = any(is_alive(each, now) for each in others)
        has_its_name = reported.is_named and reported.name in old.reported_names
        if earlier.filter(operator=row).exists() or (has_its_name and not is_running):
            yield old


def _unused_name(cluster: Cluster, wanted: str) -> str:
    """Return the wanted name or a default, with a suffix if another cluster has it."""
    uid = cluster.uid or ""
    wanted = wanted or (f"cluster-{uid[:8]}" if uid else IN_CLUSTER)
    others = Cluster.objects.exclude(pk=cluster.pk or 0)
    others.filter(name=wanted, operators=None).delete()  # An unused cluster gives up its name.
    taken = set(others.values_list("name", flat=True))
    suffixes = chain(filter(None, [uid[:6]]), count(2))
    names = chain([wanted], (f"{wanted}-{suffix}" for suffix in suffixes))
    return next(name for name in names if name not in taken)


def _with_latest(known: list[str], latest: str) -> list[str]:
    if not latest:
        return known
    return [*(each for each in known if each != latest), latest][-_MAX_REPORTED:]
