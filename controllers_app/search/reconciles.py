"""The search over reconciles, and the query that lists a finding's runs."""

from datetime import UTC, datetime, timedelta

from controllers_app.finding_codes import WITH_RECENT_RUNS, WITH_RUNS
from controllers_app.models import Controller, Finding, Reconcile
from controllers_app.search import owners
from core_app.search import fields, records
from core_app.search.language import Search
from core_app.search.query import MAX_QUERY_CHARS, Query

_MAX_NAMES = 10  # of controllers, and of objects, in a finding's query
_FAILURES = ("error", "terminal", "timeout", "stale")

RECONCILE_SEARCH = Search(
    model=Reconcile,
    fields=[
        owners.CONTROLLER,
        records.result_field(Reconcile, Reconcile.RESULTS),
        fields.choice("outcome", "How the run ended", Reconcile.Outcome.values),
        *records.object_fields(Reconcile),
        owners.operator(Controller, "controller"),
        owners.cluster(Controller, "controller"),
        *records.time_fields(Reconcile, owners.latest_deploys(Controller, "controller")),
    ],
    owners_named=lambda word: owners.named([word]),
)


def runs_query(finding: Finding) -> Query | None:
    """Return the search for the runs of a finding's first objects, or None if no run shows it."""
    controllers = finding.controllers.all()[:_MAX_NAMES]
    if finding.code not in WITH_RUNS or not controllers:
        return None
    query = Query(
        {"operator": (finding.operator_name,), "controller": tuple(c.name for c in controllers)}
    )
    if finding.cluster_label:
        query = query.with_term("cluster", finding.cluster_label)
    if finding.code == "failing":
        query = query.with_term("outcome", *_FAILURES)
    if finding.code in WITH_RECENT_RUNS:
        query = query.with_term("since", _second(finding.first_seen - timedelta(seconds=1)))
    if finding.resolved_at:
        query = query.with_term("until", _second(finding.resolved_at + timedelta(seconds=1)))
    # A run is recorded under the reconciled object, which a finding about a child does not name.
    if not finding.keys or any(controller.kind != finding.kind for controller in controllers):
        return query
    for size in range(_MAX_NAMES, 0, -1):
        keys = finding.object_keys[:size]
        narrowed = query.with_term("namespace", *dict.fromkeys(key["namespace"] for key in keys))
        narrowed = narrowed.with_term("name", *dict.fromkeys(key["name"] for key in keys))
        if len(str(narrowed)) <= MAX_QUERY_CHARS:
            return narrowed
    return query


def _second(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
