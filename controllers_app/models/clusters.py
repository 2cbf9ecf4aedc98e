"""The Kubernetes clusters that managers have reported."""

from django.db import models

from pilothouse.reports.clusters import IN_CLUSTER


class Cluster(models.Model):
    """One cluster. Its identity is its uid, or its name if no manager may read the uid.

    Grants do not apply to this table, so views reach it through `Operator`.
    """

    # The uid of its namespace kube-system.
    uid = models.TextField(null=True, unique=True)  # noqa: DJ001 - many clusters may lack one
    name = models.TextField(unique=True)
    # Every address and name that its managers have reported, with the latest last. They are kept
    # so that a rename or a new address never takes a cluster out of a pause's reach.
    reported_addresses = models.JSONField(default=list)
    reported_names = models.JSONField(default=list)
    # The ids of the clusters that this one may have replaced. Their pauses also hold here.
    predecessors = models.JSONField(default=list)

    class Meta:
        default_permissions = ()
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @property
    def is_anonymous(self) -> bool:
        """Whether it stands for the pods that have neither a uid nor a name, on any cluster."""
        return not (self.uid or self.reported_names) and IN_CLUSTER in self.reported_addresses

    def shares_name_with(self, other: "Cluster") -> bool:
        return not set(self.reported_names).isdisjoint(other.reported_names)

    def may_be(self, other: "Cluster") -> bool:
        """Return False only if this cluster is known to be neither `other` nor its replacement."""
        if self == other or other.pk in self.predecessors:
            return True
        mine, theirs = set(self.reported_addresses), set(other.reported_addresses)
        if self.uid and other.uid:
            # A rebuilt cluster has a new uid, but its old name and address.
            return self.shares_name_with(other) and bool(mine & theirs)
        addresses_differ = mine and theirs and not mine & theirs and IN_CLUSTER not in mine | theirs
        return self.shares_name_with(other) or not addresses_differ
