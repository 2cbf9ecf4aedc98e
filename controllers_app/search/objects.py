"""Filters and pages the list of objects, and looks up each object's open findings."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import orjson
from django.db.models import F, Q, QuerySet

from controllers_app.models import Finding, Reconcile, TrackedObject
from controllers_app.search import owners
from core_app.paging import CursorError
from core_app.search import fields
from core_app.search.query import check_text
from pilothouse.reports.health import WORST_FIRST
from pilothouse.reports.wire import decode

# This is the condition for `TrackedObject.failing`.
FAILING = Q(Q(is_gone=False) | Q(updated_at=F("last_run_at")), rank=TrackedObject.Rank.FAILING)
_ORDER = ("shown_health", "namespace", "name", "id")


def has_health(values: Sequence[str]) -> Q:
    """Return the condition for any of these healths, for rows from `ObjectHealth.annotate`."""
    return Q(shown_health__in=[rank for rank, each in enumerate(WORST_FIRST) if each in values])


FIELDS = (
    owners.OWN_OPERATOR,
    owners.OWN_CLUSTER,
    owners.CONTROLLER,
    fields.any_case_of("kind", "The object's kind"),
    fields.exact("namespace", "The object's namespace"),
    fields.exact("name", "The object's name"),
    fields.choice("outcome", "How its last run ended", Reconcile.Outcome.values),
    fields.flag("failing", "Whether its last run failed", lambda: FAILING),
    fields.flag("gone", "Whether it is gone", lambda: Q(is_gone=True)),
    fields.Field("health", "The object's health", has_health, choices=WORST_FIRST),
)


def page(rows: QuerySet[Any], cursor: str, size: int) -> tuple[list[TrackedObject], str | None]:
    """Return a page of objects, worst first and then by namespace and name, and the next cursor.

    The rows must come from `ObjectHealth.annotate`.
    """
    if cursor:
        try:
            text = base64.urlsafe_b64decode(cursor).decode()
            rank, namespace, name, pk = decode(text, tuple[int, str, str, int])
            check_text(namespace + name)
        except ValueError:
            raise CursorError from None
        later = Q(name__gt=name) | Q(name=name, pk__gt=pk)
        later = Q(namespace__gt=namespace) | Q(later, namespace=namespace)
        rows = rows.filter(Q(shown_health__gt=rank) | Q(later, shown_health=rank))
    # Sorting only the positions is much quicker than sorting whole rows.
    positions = list(rows.order_by(*_ORDER).values_list(*_ORDER)[: size + 1])
    ids = [position[-1] for position in positions[:size]]
    by_id = TrackedObject.objects.with_last_run().in_bulk(ids)
    found = [by_id[pk] for pk in ids if pk in by_id]
    if len(positions) <= size:
        return found, None
    return found, base64.urlsafe_b64encode(orjson.dumps(positions[size - 1])).decode()


class OpenFindings:
    """The open findings by object, loaded once for a whole page of objects."""

    def __init__(self) -> None:
        # The key is an operator's id, a controller's id, a group and kind, and `namespace/name`. An
        # observed object has None in place of the controller's id.
        self._by_object: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
        for finding in Finding.objects.open().with_owners().defer("former_keys"):
            ids = {each.key: each.pk for each in finding.controllers.all()}
            slots = {
                (finding.operator_id, controller, member.group_kind, member.key)
                for member in finding.members
                for controller in (ids.get(member.controller), None)
            }
            for slot in slots:
                self._by_object[slot].append(finding)

    def of(self, row: TrackedObject) -> list[Finding]:
        slot = row.operator_id, row.controller_id, _group_kind(row), f"{row.namespace}/{row.name}"
        return self._by_object.get(slot, [])


def _group_kind(row: TrackedObject) -> tuple[str, str]:
    return row.api_version.rpartition("/")[0], row.kind
