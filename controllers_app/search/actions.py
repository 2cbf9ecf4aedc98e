"""The filters of pauses and of the audit log. A pause on all clusters matches each cluster."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Q

from controllers_app.models import AuditEntry, Controller, Operator, Pause
from controllers_app.search import owners
from core_app.scoping import OperatorSet
from core_app.search import fields
from core_app.search.language import Search
from core_app.search.query import Query


def _controllers(values: Sequence[str]) -> list[Controller]:
    rows = Controller.objects.filter(owners.named_or_numbered(values))
    return list(rows.select_related("operator"))


def _pauses_of_controllers(values: Sequence[str]) -> Q:
    held = (Pause.objects.holding(each.operator, each.key) for each in _controllers(values))
    return Q(pk__in=[pause.pk for pauses in held for pause in pauses])


def _pauses_on_clusters(values: Sequence[str]) -> Q:
    there = list(Operator.objects.filter(owners.CLUSTER.match(values)))
    in_force = Pause.objects.active().select_related("controller__operator")
    return Q(pk__in=[pause.pk for pause in in_force if any(map(pause.reaches, there))])


def _entries_on_clusters(values: Sequence[str]) -> Q:
    there = Operator.objects.filter(owners.CLUSTER.match(values))
    anywhere = Q(pause__all_clusters=True, operator_name__in=there.values("name"))
    return Q(controller__operator__in=there) | anywhere


_SCOPE = (
    owners.operator(Controller, "controller"),
    fields.exact("namespace", "The namespace in its scope"),
    fields.exact("name", "The object in its scope"),
    fields.exact("by", "Who did it"),
)

PAUSE_FIELDS = (
    fields.Field("controller", owners.CONTROLLER.help, _pauses_of_controllers),
    fields.Field("cluster", "A cluster that the pause applies to", _pauses_on_clusters),
    *_SCOPE,
)

AUDIT_FIELDS = (
    fields.Field(
        "controller", owners.CONTROLLER.help, lambda values: AuditEntry.about(_controllers(values))
    ),
    fields.Field(
        "cluster",
        "The controller's cluster. A pause on all clusters matches any",
        _entries_on_clusters,
    ),
    *_SCOPE,
    fields.choice("action", "What was done", AuditEntry.Action.values),
    *fields.time_range("at"),
)

_AUDIT_TEXT = ("by", "action", "target", "reason", "detail")


class AuditSearch(Search[Any]):
    """The search language over the audit log, which is small enough to need no text index."""

    def condition(self, query: Query, *, logs: OperatorSet) -> Q:
        condition = Q()
        for word in query.words:
            condition &= Q(*((f"{each}__icontains", word) for each in _AUDIT_TEXT), _connector=Q.OR)
        for name, values in query.terms.items():
            matching = AuditEntry.objects.filter(self._field(name).match(values)).values("pk")
            # A subquery keeps the entries that have no controller when a term is negated.
            condition &= ~Q(pk__in=matching) if name.startswith("-") else Q(pk__in=matching)
        return condition


AUDIT_SEARCH = AuditSearch(AuditEntry, AUDIT_FIELDS)
