"""The search that finds the runs which show a finding."""

from datetime import UTC, datetime, timedelta

from controllers_app.models import Finding
from core_app.search.query import MAX_QUERY_CHARS, Query

_SAMPLE = 10  # objects
_FAILURES = ("error", "terminal", "timeout", "stale")
# The runs of the other codes may have started any time before the finding did.
_FROM_ITS_START = ("hot-loop", "field-fight", "stuck-deletion")
_SHOWN_BY_RUNS = (*_FROM_ITS_START, "failing", "slow-reconcile")


def runs_query(finding: Finding) -> Query | None:
    """Of many objects, the first few stand for all. None if runs have nothing to show."""
    controllers = finding.controllers.all()[:_SAMPLE]
    if finding.code not in _SHOWN_BY_RUNS or not controllers:
        return None
    query = Query(
        {"operator": (finding.operator.name,), "controller": tuple(c.name for c in controllers)}
    )
    if finding.code == "failing":
        query = query.with_term("outcome", *_FAILURES)
    if finding.code in _FROM_ITS_START:
        query = query.with_term("since", _second(finding.first_seen - timedelta(seconds=1)))
    if finding.resolved_at:
        query = query.with_term("until", _second(finding.resolved_at + timedelta(seconds=1)))
    # Runs are filed under the object reconciled, which a finding about a child does not name.
    if any(controller.kind != finding.kind for controller in controllers):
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
