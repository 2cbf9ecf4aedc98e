"""The Kubernetes clusters that managers have reported."""

from django.db import models


class Cluster(models.Model):
    """One cluster. Its identity is its uid, or its name if no manager may read the uid.

    Grants do not apply to this table, so views reach it through `Operator`.
    """

    # The uid of its namespace kube-system.
    uid = models.TextField(null=True, unique=True)  # noqa: DJ001 - many clusters may lack one
    name = models.TextField(unique=True)

    class Meta:
        default_permissions = ()
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
