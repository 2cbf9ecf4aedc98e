"""The search fields that name an operator, a cluster or a controller."""

from collections.abc import Callable, Sequence

from django.db.models import Max, Model, Q

from controllers_app.models import Controller, Deploy, Operator
from core_app.search.fields import Deploys, Field, any_case, any_case_of, hint, related_to
from core_app.validation import ActionError


def operator(owner: type[Model], column: str) -> Field:
    return Field(
        "operator",
        "The operator's name",
        lambda values: related_to(owner, column, any_case("operator__name", values)),
        lambda prefix: Operator.objects.values_list("name", flat=True),
    )


def cluster(owner: type[Model], column: str) -> Field:
    return Field(
        "cluster",
        "The cluster's name",
        lambda values: related_to(owner, column, any_case("operator__cluster__name", values)),
        lambda prefix: _cluster_names(),
    )


def check_cluster(name: str) -> str:
    """Return the name, or raise `ActionError` if no cluster has it. An empty name means all."""
    if name and name not in (known := _cluster_names()):
        raise ActionError("cluster", f"No cluster is named {name!r}. {hint(name, known)}")
    return name


def _cluster_names() -> list[str]:
    return sorted(
        set(Operator.objects.exclude(cluster=None).values_list("cluster__name", flat=True))
    )


def deploys(rows_of: Callable[[int], Q]) -> Deploys:
    """Return a function that reads each operator's latest deploy, for `since:deploy`.

    `rows_of` takes an operator's id, and returns the condition for that operator's rows.
    """
    latest = Deploy.objects.values_list("operator").annotate(Max("at")).order_by()
    return lambda: [(rows_of(operator_id), at) for operator_id, at in latest.all()]


def latest_deploys(owner: type[Model], column: str) -> Deploys:
    return deploys(lambda operator_id: related_to(owner, column, Q(operator=operator_id)))


def named(values: Sequence[str]) -> Q:
    """Return the condition for controllers by name. A name may be `operator[@cluster]/name`."""
    parts = (value.rpartition("/") for value in values)
    each = (Q(name__iexact=name) & _of_operator(*prefix.split("@", 1)) for prefix, _, name in parts)
    return Q(*each, _connector=Q.OR)


def _of_operator(operator: str, cluster: str = "") -> Q:
    given = {"operator__name__iexact": operator, "operator__cluster__name__iexact": cluster}
    return Q(*((lookup, value) for lookup, value in given.items() if value))


def named_or_numbered(values: Sequence[str]) -> Q:
    ids = [int(value) for value in values if value.isdecimal() and len(value) < 19]
    return named(values) | Q(pk__in=ids)


CONTROLLER = Field(
    "controller",
    "The controller's name, or its id",
    lambda values: related_to(Controller, "controller", named_or_numbered(values)),
    lambda prefix: Controller.objects.listed().hosted().values_list("name", flat=True),
)


# These are for models with a foreign key to an operator.
OWN_OPERATOR = any_case_of("operator", "The operator's name", "operator__name")
OWN_CLUSTER = any_case_of("cluster", "The cluster's name", "operator__cluster__name")
# This is for models with a foreign key to a cluster, such as `Operator`.
CLUSTER = any_case_of("cluster", "The cluster's name", "cluster__name")
