"""Which of an operator's rows a manager belongs to, by what it knows of its cluster."""

from itertools import chain, count

from django.db import connection
from django.db.models import Q
from django.utils import timezone

from controllers_app.fleet.health import is_alive
from controllers_app.models import Manager, Operator, Pause
from pilothouse.reports.clusters import IN_CLUSTER, ClusterIdentity

_REMEMBERED = 50  # addresses, and names
_PLACING_LOCK = 0x706C616365


def place(name: str, cluster: ClusterIdentity | None, identity: str, homes: list[str]) -> Operator:
    """Call it in a transaction. Until the cluster has answered, the row is only a guess."""
    if connection.vendor == "postgresql":  # There may be no row to lock yet.
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_PLACING_LOCK])
    rows = Operator.lock_all(name)
    cluster = cluster or ClusterIdentity("")
    row = _find(rows, cluster, identity, homes)
    if row is None and not cluster.has_answered:
        row = next((each for each in rows if not each.cluster), None)
    row = row or Operator(name=name, revision=max((each.revision for each in rows), default=0))
    if cluster.has_answered:
        _learn(row, cluster)
    row.retired_at = row.scraped_by = None
    row.save()
    if cluster.has_answered and rows:
        Operator.raise_revision(name)  # Which pauses reach which of its clusters may have changed.
        row.refresh_from_db(fields=["revision"])
    return row


def as_reported(name: str, cluster: ClusterIdentity) -> Operator:
    """A row, never stored, that has only what this one manager knows."""
    return Operator(
        name=name,
        cluster_uid=cluster.uid,
        cluster_addresses=[cluster.address],
        cluster_names=[cluster.name] if cluster.name else [],
    )


def _find(
    rows: list[Operator], cluster: ClusterIdentity, identity: str, homes: list[str]
) -> Operator | None:
    if cluster.uid:
        if same := [row for row in rows if row.cluster_uid == cluster.uid]:
            return same[0]
        rows = [row for row in rows if not row.cluster_uid]
    earlier = Manager.objects.filter(Q(identity=identity) | Q(home__in=homes), operator__in=rows)
    last_here = earlier.values_list("operator", flat=True).first()

    def likeness(row: Operator) -> tuple[bool, ...]:
        # A pod's address says nothing, unless the row has no more to go by either.
        is_blank = not (row.cluster_names or row.cluster_uid)
        is_telling = not cluster.in_cluster or (is_blank and bool(cluster.uid or not cluster.name))
        return (
            cluster.address in row.cluster_addresses and is_telling,
            cluster.name in row.cluster_names,
            row.pk == last_here,
        )

    if alike := [row for row in rows if any(likeness(row))]:
        return max(alike, key=likeness)
    if len(rows) == 1 and not (cluster.has_answered or cluster.name):
        return rows[0]
    return next((row for row in rows if _is_unclaimed(row, cluster)), None)


def _is_unclaimed(row: Operator, cluster: ClusterIdentity) -> bool:
    """Whether no manager has said which cluster the row is on, and none is running elsewhere."""
    if row.cluster_addresses or row.cluster not in ("", cluster.name):
        return False
    now = timezone.now()
    snapshots = (
        each.feed.snapshot
        for each in row.managers.filter(exit="").select_related("feed")
        if is_alive(each, now)
    )
    return all(each["cluster"]["server"] == cluster.server for each in snapshots if each)


def _learn(row: Operator, cluster: ClusterIdentity) -> None:
    is_blank = not (row.cluster_uid or row.cluster_names)
    if cluster.uid and is_blank and IN_CLUSTER in row.cluster_addresses:
        # Nameless pods of several clusters may have shared the row, and its pauses held on all.
        Pause.objects.active().filter(controller__operator=row).update(all_clusters=True)
    row.cluster_uid = cluster.uid or row.cluster_uid
    row.cluster_addresses = _with(row.cluster_addresses, cluster.address)
    row.cluster_names = _with(row.cluster_names, cluster.name)

    others = Operator.objects.exclude(pk=row.pk or 0)
    beside = list(others.filter(cluster_uid=row.cluster_uid).exclude(cluster_uid=""))
    wanted = cluster.name if cluster.is_named else beside[0].cluster if beside else row.cluster
    wanted = wanted or cluster.name or (f"cluster-{cluster.uid[:8]}" if cluster.uid else IN_CLUSTER)
    scraped = others.filter(scraped_by__in=[each.pk for each in (row, *beside) if each.pk])
    moving = [*beside, *scraped]
    rivals = Q(name__in=[each.name for each in (row, *moving)])
    if row.cluster_uid:
        rivals |= ~Q(cluster_uid="")
    staying = others.exclude(pk__in=[each.pk for each in moving])
    taken = set(staying.filter(rivals).values_list("cluster", flat=True))
    endings = chain(filter(None, [row.cluster_uid[:6]]), count(2))
    names = chain([wanted], (f"{wanted}-{ending}" for ending in endings))
    row.cluster = next(each for each in names if each not in taken)
    for each in moving:
        free = not Operator.objects.filter(name=each.name, cluster=row.cluster).exists()
        if free and each.name != row.name:
            Operator.objects.filter(pk=each.pk).update(cluster=row.cluster)


def _with(known: list[str], new: str) -> list[str]:
    """The latest comes last."""
    return [*(each for each in known if each != new), new][-_REMEMBERED:] if new else known
