"""Checks the webhooks that managers serve, and all the others in their clusters."""

from collections.abc import Iterator

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from controllers_app.models import Operator
from core_app.history.rollups import Window
from core_app.pages.serving import search_link
from core_app.search.query import Query
from dashboard.checks.errors import kind_of_error
from dashboard.checks.failure_rates import MAX_RUNS, RECENT, is_ongoing
from dashboard.checks.problem import Problem
from pilothouse.reports.findings import ClusterWebhook
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import counted
from webhooks_app.models import ADMISSION_ROLLUPS, Webhook
from webhooks_app.pages.cluster_webhooks import flags_of, is_inspecting, unchecked, webhook_listings

# What happened to the request, for each outcome that is a fault. A denial is not a fault.
_FAULTS = {"error": "refused", "ignored": "let through unchecked", "unanswered": "left unanswered"}
_ERRORS_READ = 30
_GONE_OR_DOWN = "If its operator has been uninstalled, delete the webhook configuration."
# The start of the title, and the fix, for each webhook flag that counts as a problem.
_FLAGS = {
    "missing-service": ("Missing Service for", f"Create the Service. {_GONE_OR_DOWN}"),
    "no-endpoints": ("No endpoints for", f"Find out why no Pod is ready. {_GONE_OR_DOWN}"),
    "called-twice": ("Double call by", "Remove one of the two entries, or narrow their rules."),
}


def failing_handlers(fleet: Fleet) -> Iterator[Problem]:
    """Report admission handlers that crash or time out. The manager reports failed conversions."""
    totals = ADMISSION_ROLLUPS.totals(window := Window.last(RECENT, fleet.now))
    for webhook in Webhook.objects.listed().exclude(type=Webhook.Type.CONVERSION):
        counts = totals[webhook.pk].counts
        results = [f"{counts[name]:,} {fate}" for name, fate in _FAULTS.items() if counts[name]]
        if not results:
            continue
        failed = webhook.admissions.filter(outcome__in=_FAULTS, started_at__gte=fleet.now - RECENT)
        times = sorted(failed.values_list("started_at", flat=True)[:MAX_RUNS])
        still_fails = webhook.admissions.values_list("outcome", flat=True).first() in _FAULTS
        if times and (still_fails or is_ongoing(times, fleet.now)):
            messages = failed.values_list("message", flat=True)[:_ERRORS_READ]
            terms = {"path": (webhook.path,), "outcome": tuple(_FAULTS), "since": (window.since,)}
            yield Problem(
                code="webhook-failing",
                severity="error" if still_fails else "warning",
                operator=webhook.operator,
                cause=[webhook.path],
                title=f"Failing webhook at {webhook.path}",
                message=f"A handler has crashed or timed out. Requests since {window.since}: "
                f"{', '.join(results)}.",
                fix="Each failed request names the handler and its error. To refuse an object on "
                "purpose, raise `Denied`, or `AdmissionError` in a kopf handler.",
                link=search_link("admissions", str(Query(terms))),
                since=times[0],
                errors=[kind_of_error(each.partition(" failed: ")[2]) for each in messages],
                webhook=webhook.path,
            )


def unusable_certificates(fleet: Fleet) -> Iterator[Problem]:
    """Report certificates that a replica cannot load. The manager reports those that expire."""
    for status in fleet.managers:
        certificate = status.snapshot and status.snapshot["certificate"]
        if status.state == "live" and certificate and certificate["error"]:
            yield Problem(
                code="certificate-unusable",
                severity="warning",
                operator=status.manager.operator,
                title="Unusable webhook certificate",
                message=certificate["error"],
                fix="Correct the certificate and its key before the one in use expires.",
                link=reverse("webhooks"),
            )


def misconfigured_webhooks(fleet: Fleet) -> Iterator[Problem]:
    """Report each fault of a webhook configuration once, however many managers have listed it."""
    # Each webhook entry with the operator that it calls. The key is the cluster's id, and the
    # entry's configuration, type and name.
    entries: dict[tuple[int | None, str, str, str], tuple[ClusterWebhook, Operator | None]] = {}
    for status in fleet.managers:
        operator = status.manager.operator
        if status.leader and status.state == "live" and status.snapshot:
            for entry in status.snapshot["cluster_webhooks"]["entries"]:
                key = operator.cluster_id, entry["configuration"], entry["type"], entry["name"]
                if entry["ours"] or key not in entries:
                    entries[key] = entry, operator if entry["ours"] else None
    flagged = [
        ((cluster_id, owner, configuration, code), flag)
        for (cluster_id, configuration, *_), (entry, owner) in entries.items()
        for code, flag in {each.code: each for each in flags_of(entry)}.items()
        if code in _FLAGS
    ]
    groups = group_by(flagged, lambda each: each[0])
    for (cluster_id, owner, configuration, code), alike in groups.items():
        first, *rest = sorted((flag for _, flag in alike), key=lambda flag: flag.state != "error")
        more = f" The same applies to {counted(len(rest), 'more webhook')}." if rest else ""
        opening, fix = _FLAGS[code]
        yield Problem(
            code="webhook-misconfigured",
            severity="error" if first.state == "error" else "warning",
            operator=owner,
            cluster_id=None if owner else cluster_id,
            cause=[configuration, code],
            title=f"{opening} the webhook configuration {configuration}",
            message=first.message + more,
            fix=fix,
            link=f"{reverse('webhooks')}#cluster",
        )


def unchecked_webhooks(fleet: Fleet) -> Iterator[Problem]:
    """Report webhooks whose state is unknown, if checking them is all that the managers do."""
    listings = webhook_listings(fleet)
    if is_inspecting(fleet, listings) and (sentence := unchecked(listings)):
        details = dict.fromkeys(each.report["detail"] for each in listings)
        yield Problem(
            code="webhooks-unchecked",
            severity="warning",
            title="Unchecked webhooks",
            message=" ".join([sentence, *details]).rstrip(),
            fix="The Webhooks page says why for each. If a permission is missing, grant it. "
            "Pilothouse never calls a webhook's URL, so acknowledge this finding for those.",
            link=f"{reverse('webhooks')}#cluster",
        )
