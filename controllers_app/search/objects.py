"""Filters and pages the list of objects, and looks up each object's open findings."""

import base64
from collections import defaultdict

import orjson
from django.db.models import Q, QuerySet

from controllers_app.models import Controller, Finding, Reconcile, ReconciledObject
from controllers_app.search import owners
from core_app.paging import CursorError
from core_app.search import fields
from core_app.search.query import check_text
from pilothouse.reports.wire import decode

_Rank = ReconciledObject.Rank

FIELDS = (
    owners.operator(Controller, "controller"),
    owners.cluster(Controller, "controller"),
    owners.CONTROLLER,
    fields.any_case_of("kind", "The object's kind"),
    fields.exact("namespace", "The object's namespace"),
    fields.exact("name", "The object's name"),
    fields.choice("outcome", "How its last run ended", Reconcile.Outcome.values),
    fields.flag("failing", "Whether its last run failed", lambda: Q(rank=_Rank.FAILING)),
    fields.flag("gone", "Whether its last run found it gone", lambda: Q(rank__gt=_Rank.WELL)),
)


def page(
    rows: QuerySet[ReconciledObject], cursor: str, size: int
) -> tuple[list[ReconciledObject], str | None]:
    """Return a page of objects, ordered by rank, namespace and name, and the next cursor."""
    if cursor:
        try:
            text = base64.urlsafe_b64decode(cursor).decode()
            rank, namespace, name, pk = decode(text, tuple[int, str, str, int])
            check_text(namespace + name)
        except ValueError:
            raise CursorError from None
        later = Q(name__gt=name) | Q(name=name, pk__gt=pk)
        later = Q(namespace__gt=namespace) | Q(later, namespace=namespace)
        rows = rows.filter(Q(rank__gt=rank) | Q(later, rank=rank), rank__gte=rank)
    found = list(rows[: size + 1])
    if len(found) <= size:
        return found, None
    last = found[size - 1]
    position = orjson.dumps([last.rank, last.namespace, last.name, last.pk])
    return found[:size], base64.urlsafe_b64encode(position).decode()


class OpenFindings:
    """The open findings by object, loaded once for a whole page of objects."""

    def __init__(self) -> None:
        self._by_object: dict[tuple[int, str, str], list[Finding]] = defaultdict(list)
        for finding in Finding.objects.open().with_owners().defer("former_keys"):
            for controller in finding.controllers.all():
                for key in finding.keys:
                    self._by_object[controller.pk, finding.kind, key].append(finding)

    def of(self, row: ReconciledObject) -> list[Finding]:
        return self._by_object.get((row.controller_id, row.kind, f"{row.namespace}/{row.name}"), [])
