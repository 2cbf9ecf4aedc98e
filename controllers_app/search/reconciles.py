"""The search over reconciles, and the query that lists a finding's runs."""

import re
from collections.abc import Sequence
from datetime import timedelta

from django.db.models import Q, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import In

from controllers_app.finding_codes import WITH_RECENT_RUNS, WITH_RUNS
from controllers_app.models import Controller, Finding, Reconcile
from controllers_app.models.finding_objects import Member
from controllers_app.search import owners, writes
from core_app.database import any_of
from core_app.search import fields, records
from core_app.search.language import Search
from core_app.search.query import Query, SearchError
from core_app.times import iso_second
from pilothouse.reports.findings import MAX_OBJECTS

_FAILURES = ("error", "terminal", "timeout", "stale")


def _match_finding(values: Sequence[str]) -> Q:
    """Return the condition for the runs of a finding's controllers on the finding's objects."""
    is_id = re.fullmatch("[0-9]{1,18}", values[0])
    finding = Finding.objects.filter(pk=values[0]).first() if is_id else None
    if finding is None:
        raise SearchError(f"No finding has the id {values[0]!r}. It may have been pruned.")
    is_complete = finding.count <= len(finding.identities) < MAX_OBJECTS
    members = finding.members if is_complete else []
    return any_of(_runs_on(members, controller) for controller in finding.controllers.all())


def _runs_on(members: Sequence[Member], controller: Controller) -> Q:
    """Return the condition for the controller's runs on the members that it reconciles.

    If it reconciles none of them, all its runs match. That happens when a finding is about
    children, because a run is recorded under the reconciled object and not under the child.
    """
    own = [m for m in members if (m.controller, m.kind) == (controller.key, controller.kind)]
    if not own:
        return Q(controller=controller.pk)
    key = Concat("namespace", Value("/"), "name", output_field=TextField())
    # Filtering by name too lets the database use an index.
    names = {each.identity["name"] for each in own}
    return Q(In(key, [each.key for each in own]), controller=controller.pk, name__in=names)


RECONCILE_SEARCH = Search(
    model=Reconcile,
    fields=[
        owners.CONTROLLER,
        records.result_field(Reconcile, Reconcile.RESULTS),
        fields.choice("outcome", "How the run ended", Reconcile.Outcome.values),
        *records.object_fields(Reconcile),
        writes.VERB,
        writes.WROTE,
        fields.Field(
            "finding", "The id of a finding about the object", _match_finding, single=True
        ),
        owners.operator(Controller, "controller"),
        owners.cluster(Controller, "controller"),
        *records.time_fields(Reconcile, owners.latest_deploys(Controller, "controller")),
    ],
    owners_named=lambda word: owners.named([word]),
    match_together=writes.match_same_write,
)


def runs_query(finding: Finding) -> Query | None:
    """Return the search for the runs of all a finding's objects, or None if no run shows it."""
    if finding.code not in WITH_RUNS or not finding.controllers.all():
        return None
    query = Query({"finding": (str(finding.pk),)})
    if finding.cluster_label:  # This overrides the cluster that the user has picked.
        query = query.with_term("cluster", finding.cluster_label)
    if finding.code == "failing":
        query = query.with_term("result", *_FAILURES)
    if finding.code in WITH_RECENT_RUNS:
        query = query.with_term("since", iso_second(finding.first_seen - timedelta(seconds=1)))
    if finding.resolved_at:
        query = query.with_term("until", iso_second(finding.resolved_at + timedelta(seconds=1)))
    return query
