"""The fields that name an operator or a controller."""

from collections.abc import Callable, Sequence

from django.db.models import Max, Model, Q

from controllers_app.models import Controller, Deploy, Operator
from core_app.search.fields import Deploys, Field, any_case, any_case_of, owned


def operator(owner: type[Model], column: str) -> Field:
    return Field(
        "operator",
        "The operator's name",
        lambda values: owned(owner, column, any_case("operator__name", values)),
        lambda prefix: Operator.objects.values_list("name", flat=True),
    )


def deploys(rows_of: Callable[[int], Q]) -> Deploys:
    """`rows_of` gives the condition for an operator's rows, from its id."""
    latest = Deploy.objects.values_list("operator").annotate(Max("at")).order_by()
    return lambda: [(rows_of(operator_id), at) for operator_id, at in latest.all()]


def deploys_through(owner: type[Model], column: str) -> Deploys:
    return deploys(lambda operator_id: owned(owner, column, Q(operator=operator_id)))


def named(values: Sequence[str]) -> Q:
    """Controllers with any of the names, each of which may be `operator/controller`."""
    parts = (value.rpartition("/") for value in values)
    each = (
        Q(name__iexact=name) & (Q(operator__name__iexact=operator) if operator else Q())
        for operator, _, name in parts
    )
    return Q(*each, _connector=Q.OR)


def _match_controller(values: Sequence[str]) -> Q:
    ids = [int(value) for value in values if value.isdecimal() and len(value) < 19]
    return owned(Controller, "controller", named(values) | Q(pk__in=ids))


CONTROLLER = Field(
    "controller",
    "The controller's name, or its id",
    _match_controller,
    lambda prefix: Controller.objects.listed().hosted().values_list("name", flat=True),
)


OWN_OPERATOR = any_case_of("operator", "The operator's name", "operator__name")
