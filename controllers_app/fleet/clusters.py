"""Finds the `Cluster` and the `Operator` row that a manager belongs to. See docs/clusters.md."""

from dataclasses import replace
from itertools import chain, count

from django.db import connection
from django.db.models import QuerySet

from controllers_app.models import Cluster, Manager, Operator, Pause
from pilothouse.reports.clusters import IN_CLUSTER, ClusterIdentity

_ADVISORY_LOCK = 0x706C616365


def assign_operator(
    name: str, reported: ClusterIdentity | None, earlier: QuerySet[Manager]
) -> Operator:
    """Return the operator's row on the reported cluster. Call this inside a transaction.

    `earlier` holds the managers that used this manager's data folder before it.
    """
    if connection.vendor == "postgresql":  # An advisory lock works even if no row exists yet.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
    rows = Operator.lock_all(name)
    if reported and reported.has_answered:
        row = _row_on_cluster(name, rows, reported, earlier)
    else:
        row = _row_while_waiting(name, rows, reported or ClusterIdentity(""))
    row.revision = max((each.revision for each in rows), default=0)
    row.retired_at = row.scrape_target = None
    row.save()
    if row.cluster:
        Operator.raise_revision(name)  # The report may change which clusters its pauses reach.
        row.refresh_from_db(fields=["revision"])
    return row


def operator_as_reported(name: str, reported: ClusterIdentity) -> Operator:
    """Return the operator's row on the reported cluster, without writing to the database."""
    cluster = _find_cluster(name, reported)
    stored = cluster.operators.filter(name=name).first() if cluster else None
    row = stored or Operator(name=name)
    row.add_report(reported)
    return row


def _find_cluster(operator_name: str, reported: ClusterIdentity) -> Cluster | None:
    """Find the cluster with the reported uid, or else the --cluster-name, or else the address.

    A cluster with another uid never matches. If several clusters have the address, one that this
    operator already runs on is preferred, and then the newest.
    """
    if with_uid := Cluster.objects.filter(uid=reported.uid).first():
        return with_uid
    clusters = Cluster.objects.filter(uid=None) if reported.uid else Cluster.objects.all()
    if reported.is_named and (named := clusters.filter(name=reported.name).first()):
        return named
    newest_first = Operator.objects.filter(cluster__in=clusters).order_by("-cluster_id")
    rows = chain(newest_first.filter(name=operator_name), newest_first)
    if not reported.in_cluster:
        return next((o.cluster for o in rows if reported.address in o.reported_addresses), None)
    # Seen from a Pod, every cluster has the same address, so the address identifies no cluster.
    is_anonymous = not (reported.uid or reported.name)
    return next((row.cluster for row in rows if row.is_anonymous and is_anonymous), None)


def _row_while_waiting(name: str, rows: list[Operator], reported: ClusterIdentity) -> Operator:
    """Choose the row under which a manager is listed until its cluster answers.

    A wrong choice does no harm, because the manager reconciles nothing until then.
    """
    if len(rows) == 1 and not reported.name:
        return rows[0]
    expected = _find_cluster(name, replace(reported, is_named=True))
    by_cluster = {row.cluster: row for row in rows}
    return by_cluster.get(expected) or by_cluster.get(None) or Operator(name=name)


def _row_on_cluster(
    name: str, rows: list[Operator], reported: ClusterIdentity, earlier: QuerySet[Manager]
) -> Operator:
    """Create or update the reported cluster, and return the operator's row on it, unsaved."""
    cluster = _find_cluster(name, reported) or Cluster()
    cluster.uid = reported.uid or cluster.uid
    if reported.is_named or not cluster.name:
        cluster.name = _unused_name(cluster, reported.name)
    cluster.save()

    existing = next((row for row in rows if row.cluster == cluster), None)
    row = existing or _row_to_take_over(rows, reported) or Operator(name=name)
    if row.is_anonymous and (reported.uid or reported.name):
        # Several clusters may have shared the row, so its pauses must keep holding on them all.
        Pause.objects.active().filter(controller__operator=row).update(all_clusters=True)
    row.cluster = cluster
    row.add_report(reported)
    if existing is None:
        for old in rows:
            if old != row and _may_replace(row, old, reported, earlier):
                row.predecessors = sorted({*row.predecessors, *old.predecessors, old.pk})
    return row


def _row_to_take_over(rows: list[Operator], reported: ClusterIdentity) -> Operator | None:
    """Return a row that the operator used before its managers could identify this cluster."""

    def matches(row: Operator) -> bool:
        if reported.uid and reported.is_named and row.cluster_name == reported.name:
            return True
        if reported.in_cluster:
            return row.is_anonymous
        return bool(reported.uid) and reported.address in row.reported_addresses

    without_uid = [row for row in rows if not row.reported_uid]
    without_cluster = [row for row in rows if row.cluster is None]
    return next(chain(filter(matches, without_uid), without_cluster), None)


def _may_replace(
    new: Operator, old: Operator, reported: ClusterIdentity, earlier: QuerySet[Manager]
) -> bool:
    """Return whether `new` has taken over the data folder or the --cluster-name of `old`."""
    if old.reported_uid and new.reported_uid and not old.shares_name_with(new):
        return False
    has_its_name = reported.is_named and reported.name in old.reported_names
    return has_its_name or earlier.filter(operator=old).exists()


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
