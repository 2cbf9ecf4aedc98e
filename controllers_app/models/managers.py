"""Operators, the processes that run them, and what has arrived from each process."""

from typing import NamedTuple, Self

from django.db import models
from django.db.models import Max
from django.utils import timezone

from core_app import scoping
from core_app.scoping import ScopedModel
from pilothouse.reports.clusters import IN_CLUSTER


class Operator(ScopedModel):
    """An operator on one cluster. On several, it has a row for each, all of one name."""

    OPERATOR_LOOKUP = "name"
    ON_ONE_CLUSTER = False

    name = models.TextField()
    cluster = models.TextField(default="", db_default="")  # its name; empty until a manager says
    cluster_uid = models.TextField(default="", db_default="")  # of kube-system, once it is read
    # Every address at which its managers have reached the cluster, and all that they called it.
    cluster_addresses = models.JSONField(default=list, db_default=[])
    cluster_names = models.JSONField(default=list, db_default=[])
    # Goes up with every pause, resume and reconcile request, so managers poll this one number.
    # It is the same in all rows of one name.
    revision = models.BigIntegerField(default=0)
    # Which snapshot the controller, webhook and conflict rows were last written from.
    registry_digest = models.TextField(default="")
    registry_at = models.DateTimeField(null=True)
    # When it was forgotten, or another operator took over its data folder. A new start clears it.
    retired_at = models.DateTimeField(null=True)
    kinds = models.JSONField(default=list, db_default=[])  # of KindNames, from all its managers
    # Set if it runs elsewhere, and this other operator's manager reads its metrics.
    scraped_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="scraped")

    class Meta:
        ordering = ["name", "cluster"]
        constraints = [models.UniqueConstraint(fields=["name", "cluster"], name="operator_key")]

    def __str__(self) -> str:
        return f"{self.name}@{cluster}" if (cluster := self.shown_cluster) else self.name

    @classmethod
    def lock_all(cls, name: str) -> list[Self]:
        """Lock an operator's rows, so that its revisions commit in order."""
        return list(cls.objects.select_for_update(no_key=True).filter(name=name).order_by("pk"))

    @classmethod
    def raise_revision(cls, name: str) -> None:
        """Call it with the rows locked. A manager of an older release raises only its own."""
        rows = cls.objects.filter(name=name)
        rows.update(revision=rows.aggregate(latest=Max("revision"))["latest"] + 1)

    @classmethod
    def in_view(cls) -> models.QuerySet[Self]:
        """Those on the cluster that the view is kept to, if it is."""
        cluster = scoping.cluster()
        return cls.objects.filter(cluster=cluster) if cluster else cls.objects.all()

    @property
    def shown_cluster(self) -> str:
        """Empty while there is only one cluster, which then goes without saying."""
        known = clusters()
        return self.cluster if known.names or self.pk in known.namesakes else ""

    def may_share_cluster(self, other: "Operator") -> bool:
        """False only if the two are known to be on different clusters."""
        mine, theirs = {*self.cluster_addresses}, {*other.cluster_addresses}
        same_name = bool({*self.cluster_names} & {*other.cluster_names})
        if self.cluster_uid and other.cluster_uid:
            # A cluster that has been built again has a new uid, at its old address and name.
            return self.cluster_uid == other.cluster_uid or (same_name and bool(mine & theirs))
        is_vague = not mine or not theirs or IN_CLUSTER in mine | theirs
        return is_vague or same_name or bool(mine & theirs)


class Clusters(NamedTuple):
    names: list[str]  # of those in use, if there are two or more
    namesakes: set[int]  # the operators that only their cluster tells from another in use


def clusters() -> Clusters:
    """Of the operators that the user may see. A request reads it once."""
    memo = scope.memo if (scope := scoping.current_scope()) else {}
    if "clusters" not in memo:
        rows = list(Operator.objects.values_list("pk", "name", "cluster", "retired_at"))
        in_use = [(pk, name, cluster) for pk, name, cluster, retired in rows if not retired]
        names = sorted({cluster for _, _, cluster in in_use if cluster})
        namesakes = {a for a, name, *_ in rows for b, its, _ in in_use if name == its and a != b}
        memo["clusters"] = Clusters(names if len(names) > 1 else [], namesakes)
    found: Clusters = memo["clusters"]
    return found


class Manager(ScopedModel):
    """One run of a manager process. It writes this row itself, with no broker in between."""

    class Exit(models.TextChoices):
        CLEAN = "clean"
        REPLACED = "replaced"  # it never said so, but another manager has taken its place
        FORGOTTEN = "forgotten"  # it went silent, and a person has said that it is gone

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="managers")
    identity = models.TextField(unique=True)
    # Names the data folder, which only one manager at a time can hold.
    home = models.TextField(default="")
    started_at = models.DateTimeField()
    last_seen = models.DateTimeField()
    exit = models.TextField(choices=Exit, default="")
    leader = models.BooleanField(default=False)
    leader_elect = models.BooleanField(default=False)
    lease = models.TextField(default="", db_default="")  # the uid of the Lease that it competes for
    blocked = models.BooleanField(default=False)  # its event loop does not answer

    # It obeys every pause up to this revision of the operator, though the runs in `draining`
    # (lists of RunningKey, by pause id) began earlier and are still under way.
    revision = models.BigIntegerField(default=0)
    draining = models.JSONField(default=dict)

    broker_error = models.TextField(default="")
    records_pending = models.BigIntegerField(default=0)
    pending_since = models.DateTimeField(null=True)
    batches_made = models.BigIntegerField(default=0, db_default=0)
    records_dropped = models.BigIntegerField(default=0)
    # Lists of a type of record, the controller, webhook path or observed kind, and a count.
    dropped_by = models.JSONField(default=list, db_default=[])
    first_dropped_at = models.DateTimeField(null=True)
    last_dropped_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-started_at", "-id"]

    def __str__(self) -> str:
        return self.identity


class Feed(ScopedModel):
    """What the Celery workers have stored from one manager."""

    OPERATOR_LOOKUP = "manager__operator__name"

    manager = models.OneToOneField(Manager, models.CASCADE, primary_key=True, related_name="feed")
    snapshot = models.JSONField(null=True)
    snapshot_at = models.DateTimeField(null=True)
    # Since when it has been leading and at work, and so able to find what is wrong.
    diagnosing_since = models.DateTimeField(null=True)
    first_led_at = models.DateTimeField(null=True)  # its first snapshot as the leader
    last_record_at = models.DateTimeField(null=True)  # the time of its newest stored record
    # Batches are numbered from 1. All up to `stored_through` are in, and those in `stored_beyond`.
    stored_through = models.BigIntegerField(default=0)
    stored_beyond = models.JSONField(default=list)
    records_set_aside = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def has(self, sequence: int) -> bool:
        return sequence <= self.stored_through or sequence in self.stored_beyond


class SetAsideBatch(ScopedModel):
    """The records of a batch that can never be stored, kept for whoever wants to know why."""

    OPERATOR_LOOKUP = "manager__operator__name"

    manager = models.ForeignKey(Manager, models.CASCADE, related_name="set_aside")
    sequence = models.BigIntegerField()
    at = models.DateTimeField()
    records = models.IntegerField()
    error = models.TextField()
    payload = models.TextField()  # holds logs, so viewers must not see it

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        verbose_name_plural = "set-aside batches"


class Inquiry(ScopedModel):
    """A question for an operator's leader, which writes its reply here. It lasts for seconds."""

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="+", db_index=False)
    asked_at = models.DateTimeField(default=timezone.now)
    question = models.JSONField()  # a Question
    reply = models.JSONField(null=True)  # a Reply

    class Meta:
        default_permissions = ()
