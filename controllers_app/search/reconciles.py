"""Searching reconciles, and the search that finds a finding's runs."""

import re
from datetime import UTC, datetime, timedelta

from django.db.models import Q

from controllers_app.models import Controller, Finding, Reconcile
from controllers_app.search import owners
from core_app.scoping import OperatorSet
from core_app.search import fields, records
from core_app.search.language import Search
from core_app.search.query import MAX_QUERY_CHARS, Query
from pilothouse.reports.records import Trigger, Write

_JSON_KEYS = {*Trigger.__annotations__, *Write.__annotations__}
_SAMPLE = 10  # objects
_FAILURES = ("error", "terminal", "timeout", "stale")
# The runs of the other codes may have started any time before the finding did.
_FROM_ITS_START = (
    *("hot-loop", "field-fight", "stuck-deletion", "lost-write", "shared-child"),
    *("recreate-loop", "spinning", "saturated-queue"),
)
_SHOWN_BY_RUNS = (*_FROM_ITS_START, "failing", "slow-reconcile", "orphaned-finalizer")


def _contains_word(word: str, logs: OperatorSet) -> Q:
    found = records.about_object(word) | Q(error__icontains=word)
    found |= Q(controller__in=Controller.objects.filter(owners.named([word])))
    if word.lower() not in _JSON_KEYS:
        # A whole value: a field's path, a writer, or a child's kind or name.
        value = records.as_json(word)
        found |= Q(triggers__icontains=value) | Q(writes__icontains=value)
    if logs:
        as_stored = records.as_json(word)[1:-1]
        # The quick test also finds the JSON's own keys and numbers; the pattern rules those out.
        in_a_message = r'"message": ?"(?:[^"\\]|\\.)*?' + re.escape(as_stored)
        logged = Q(logs__icontains=as_stored, logs__iregex=in_a_message)
        found |= logs.rows(Reconcile) & (Q(traceback__icontains=word) | logged)
    return found


RECONCILE_SEARCH = Search(
    rows=lambda: Reconcile.objects.prefetch_related("controller__operator"),
    fields=[
        owners.CONTROLLER,
        fields.choice("outcome", "How the run ended", Reconcile.Outcome.values),
        *records.object_fields(Reconcile),
        owners.operator(Controller, "controller"),
        owners.cluster(Controller, "controller"),
        *records.time_fields(Reconcile, owners.deploys_through(Controller, "controller")),
    ],
    contains=_contains_word,
)


def runs_query(finding: Finding) -> Query | None:
    """The search for a finding's runs, on its first few objects. None if no run shows it."""
    controllers = finding.controllers.all()[:_SAMPLE]
    if finding.code not in _SHOWN_BY_RUNS or not controllers:
        return None
    query = Query(
        {"operator": (finding.operator.name,), "controller": tuple(c.name for c in controllers)}
    )
    if finding.cluster_label:
        query = query.with_term("cluster", finding.cluster_label)
    if finding.code == "failing":
        query = query.with_term("outcome", *_FAILURES)
    if finding.code in _FROM_ITS_START:
        query = query.with_term("since", _second(finding.first_seen - timedelta(seconds=1)))
    if finding.resolved_at:
        query = query.with_term("until", _second(finding.resolved_at + timedelta(seconds=1)))
    # Runs are filed under the object reconciled, which a finding about a child does not name.
    if not finding.keys or any(controller.kind != finding.kind for controller in controllers):
        return query
    for size in range(_SAMPLE, 0, -1):
        keys = finding.object_keys[:size]
        narrowed = query.with_term("namespace", *dict.fromkeys(key["namespace"] for key in keys))
        narrowed = narrowed.with_term("name", *dict.fromkeys(key["name"] for key in keys))
        if len(str(narrowed)) <= MAX_QUERY_CHARS:
            return narrowed
    return query


def _second(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
