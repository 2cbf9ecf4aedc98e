"""Filters a queryset to one cluster. This filter is not an access check."""

from typing import Any, TypeVar

from django.db.models import Q, QuerySet

Rows = TypeVar("Rows", bound=QuerySet[Any, Any])


def filter_by_cluster(rows: Rows, cluster: str) -> Rows:
    """Keep the rows whose operator is on the named cluster. An empty name keeps all rows."""
    if not cluster:
        return rows
    path = rows.model.OPERATOR_LOOKUP.split("__")[:-1]
    if len(path) < 2:
        return rows.filter(Q(("__".join([*path, "cluster__name"]), cluster)))
    # With a list of ids instead of a join, the database can use the indexes of a history table.
    parents = rows.model._meta.get_field(path[0]).related_model.objects.all()
    ids = filter_by_cluster(parents, cluster).values_list("pk", flat=True)
    return rows.filter(Q((f"{path[0]}__in", list(ids))))
