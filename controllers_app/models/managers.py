"""Operators, the manager processes that run them, and what has been stored from each manager."""

from typing import NamedTuple, Self

from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from controllers_app.models.clusters import Cluster
from core_app import scoping
from core_app.scoping import ScopedModel
from pilothouse.reports.clusters import IN_CLUSTER, ClusterIdentity

_MAX_REPORTED = 50  # An operator keeps this many reported addresses, and this many names.


class Operator(ScopedModel):
    """An operator on one cluster. An operator on several clusters has a row for each."""

    OPERATOR_LOOKUP = "name"

    name = models.TextField()
    # It is None until a manager's cluster has answered, and for history from an older release that
    # did not record clusters.
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, related_name="operators")
    # What this operator's own managers have reported about the cluster. The lists have the latest
    # value last. Only these reports decide where a pause holds, so that another operator's report
    # cannot lift a pause.
    reported_uid = models.TextField(default="")
    reported_addresses = models.JSONField(default=list)
    reported_names = models.JSONField(default=list)
    # The ids of the `Operator` rows whose data folder or --cluster-name this row took over. Their
    # pauses hold here too.
    predecessors = models.JSONField(default=list)
    # This number rises with every pause, resume and reconcile request, so managers poll only it.
    # All rows with the same name have the same revision.
    revision = models.BigIntegerField(default=0)
    # Identifies the snapshot that the controller, webhook and conflict rows were written from.
    registry_digest = models.TextField(default="")
    registry_at = models.DateTimeField(null=True)
    # When it was forgotten, or another operator took over its data folder. A new start clears it.
    retired_at = models.DateTimeField(null=True)
    kinds = models.JSONField(default=list)  # The `KindNames` from all its managers.
    # Set if the operator runs elsewhere, and is known only from its metrics.
    scrape_target = models.ForeignKey(
        "ScrapeTarget", models.SET_NULL, null=True, related_name="operators"
    )

    class Meta:
        ordering = ["name", "id"]
        constraints = [
            models.UniqueConstraint(fields=["name", "cluster"], name="operator_key"),
            models.UniqueConstraint(
                fields=["name"], condition=Q(cluster=None), name="operator_without_cluster_key"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name}@{cluster}" if (cluster := self.shown_cluster) else self.name

    @classmethod
    def lock_all(cls, name: str) -> list[Self]:
        """Lock and return an operator's rows, so that its revisions commit in order."""
        return list(cls.objects.select_for_update(no_key=True).filter(name=name).order_by("pk"))

    @classmethod
    def raise_revision(cls, name: str) -> None:
        """Tell the operator's managers to reread their pauses. Call `lock_all` first."""
        cls.objects.filter(name=name).update(revision=F("revision") + 1)

    @property
    def scraped(self) -> bool:
        return self.scrape_target_id is not None

    @property
    def cluster_name(self) -> str:
        """The name of its cluster, or "" if it has none. In a request, this costs no query."""
        if scoping.current_scope() and self.pk in (names := clusters().by_operator):
            return names[self.pk]
        return self.cluster.name if self.cluster else ""

    @property
    def shown_cluster(self) -> str:
        """The name of its cluster, or "" if there is no other cluster to tell it from."""
        known = clusters()
        return self.cluster_name if known.names or self.pk in known.namesakes else ""

    @property
    def is_anonymous(self) -> bool:
        """Whether its managers run in Pods, and report neither a uid nor a name for the cluster.

        Such managers may be on any cluster.
        """
        is_identified = self.reported_uid or self.reported_names
        return IN_CLUSTER in self.reported_addresses and not is_identified

    def add_report(self, reported: ClusterIdentity) -> None:
        """Remember what one of its managers reports about the cluster. Nothing is saved."""
        self.reported_uid = reported.uid or self.reported_uid
        self.reported_addresses = _with_latest(self.reported_addresses, reported.address)
        self.reported_names = _with_latest(self.reported_names, reported.name)

    def shares_name_with(self, other: "Operator") -> bool:
        return not set(self.reported_names).isdisjoint(other.reported_names)

    def may_share_cluster(self, other: "Operator") -> bool:
        """Return whether this row's cluster may be `other`'s cluster, or a replacement of it."""
        if other.pk in self.predecessors:
            return True
        mine, theirs = set(self.reported_addresses), set(other.reported_addresses)
        if self.reported_uid and other.reported_uid:
            # A rebuilt cluster has a new uid, but its old name and address.
            may_be_rebuilt = self.shares_name_with(other) and bool(mine & theirs)
            return self.reported_uid == other.reported_uid or may_be_rebuilt
        addresses_differ = mine and theirs and not mine & theirs and IN_CLUSTER not in mine | theirs
        return self.shares_name_with(other) or not addresses_differ


def _with_latest(known: list[str], latest: str) -> list[str]:
    if not latest:
        return known
    return [*(each for each in known if each != latest), latest][-_MAX_REPORTED:]


class Clusters(NamedTuple):
    names: list[str]  # The clusters in use. The list is empty unless there are two or more.
    namesakes: set[int]  # The ids of operators whose name is also in use on another cluster.
    by_operator: dict[int, str]  # The cluster's name for each operator's id.


def clusters() -> Clusters:
    """Return the clusters of the operators that the user may see. A request reads them once."""
    cache = scoping.request_cache()
    if "clusters" not in cache:
        rows = list(Operator.objects.values_list("pk", "name", "cluster__name", "retired_at"))
        in_use = [(pk, name, cluster) for pk, name, cluster, retired in rows if not retired]
        names = sorted({cluster for _, _, cluster in in_use if cluster})
        namesakes = {a for a, name, *_ in rows for b, its, _ in in_use if name == its and a != b}
        by_operator = {pk: cluster or "" for pk, _, cluster, _ in rows}
        cache["clusters"] = Clusters(names if len(names) > 1 else [], namesakes, by_operator)
    found: Clusters = cache["clusters"]
    return found


class Manager(ScopedModel):
    """One run of a manager process. The manager writes this row itself, without Redis."""

    class Exit(models.TextChoices):
        CLEAN = "clean"
        REPLACED = "replaced"  # It did not exit cleanly, and another manager took its place.
        FORGOTTEN = "forgotten"  # It went silent, and a person has said that it is gone.

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="managers")
    identity = models.TextField(unique=True)
    # Identifies its data folder, which only one manager at a time can hold.
    data_folder = models.TextField(default="")
    started_at = models.DateTimeField()
    last_seen = models.DateTimeField()
    exit = models.TextField(choices=Exit, default="")
    leader = models.BooleanField(default=False)
    leader_elect = models.BooleanField(default=False)
    lease = models.TextField(default="")  # The uid of the Lease that it competes for.
    blocked = models.BooleanField(default=False)  # Whether its event loop has stopped answering.

    # The manager obeys every pause up to this revision of its operator.
    revision = models.BigIntegerField(default=0)
    # For each pause's id, the runs (as RunningKey) that began before it and are still under way.
    draining = models.JSONField(default=dict)

    broker_error = models.TextField(default="")
    records_pending = models.BigIntegerField(default=0)
    pending_since = models.DateTimeField(null=True)
    batches_made = models.BigIntegerField(default=0)
    records_dropped = models.BigIntegerField(default=0)
    # A list of [record type, source, count]. A source is a controller, webhook or observed kind.
    dropped_by = models.JSONField(default=list)
    first_dropped_at = models.DateTimeField(null=True)
    last_dropped_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-started_at", "-id"]

    def __str__(self) -> str:
        return self.host

    @property
    def host(self) -> str:
        """The name of its Pod or machine, which is its identity without the random id."""
        return self.identity.rpartition("_")[0] or self.identity


class IngestState(ScopedModel):
    """A manager's latest snapshot, and which of its batches the Celery workers have stored."""

    OPERATOR_LOOKUP = "manager__operator__name"

    manager = models.OneToOneField(
        Manager, models.CASCADE, primary_key=True, related_name="ingest_state"
    )
    snapshot = models.JSONField(null=True)
    snapshot_at = models.DateTimeField(null=True)
    # Since when the manager has been leading and running, and so able to report findings.
    diagnosing_since = models.DateTimeField(null=True)
    first_led_at = models.DateTimeField(null=True)  # The time of its first snapshot as the leader.
    last_record_at = models.DateTimeField(null=True)  # The time of its newest stored record.
    # Batches are numbered from 1. Every batch up to `stored_through` is stored, and so are the
    # later batches that `stored_beyond` lists.
    stored_through = models.BigIntegerField(default=0)
    stored_beyond = models.JSONField(default=list)
    records_set_aside = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def has(self, sequence: int) -> bool:
        return sequence <= self.stored_through or sequence in self.stored_beyond


class SetAsideBatch(ScopedModel):
    """A batch of records that could not be stored, kept with the error for debugging."""

    OPERATOR_LOOKUP = "manager__operator__name"

    manager = models.ForeignKey(Manager, models.CASCADE, related_name="set_aside")
    sequence = models.BigIntegerField()
    at = models.DateTimeField()
    records = models.IntegerField()
    error = models.TextField()
    payload = models.TextField()  # It holds logs, so viewers must not see it.

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        verbose_name_plural = "set-aside batches"


class ExplainRequest(ScopedModel):
    """A question about an object. The leading manager writes its reply to the same row."""

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="+", db_index=False)
    asked_at = models.DateTimeField(default=timezone.now)
    question = models.JSONField()  # A `Question`.
    reply = models.JSONField(null=True)  # A `Reply`.

    class Meta:
        default_permissions = ()
