"""Checks for controllers whose runs often fail, although no object keeps failing."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from django.db.models import Q
from django.urls import reverse

from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Controller, Finding, Reconcile, TrackedObject
from controllers_app.models.finding_objects import distinct_objects
from controllers_app.models.findings import name_controllers
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.rollups import Window
from core_app.pages.formats import exact, span
from core_app.pages.serving import search_link
from core_app.search.query import Query
from dashboard.checks.errors import kind_of_error
from dashboard.checks.problem import Problem, Severity
from pilothouse.reports.grouping import group_by
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import clip

RECENT = timedelta(minutes=5)
MAX_RUNS = 2_000  # Only this many of a controller's latest runs are read.
LASTING = timedelta(seconds=10)
QUIET = timedelta(seconds=30)
# Retries fail within milliseconds, so a few short faults would look like a high rate. A warning and
# an error therefore need this many streaks. A streak is consecutive failures of one object.
STREAKS_FOR_WARNING, STREAKS_FOR_ERROR = 3, 10
_ERRORS_READ = 30
_NAMED = 5  # The most controllers that one message describes.


class Run(NamedTuple):
    id: int
    key: str
    at: datetime
    failed: bool


class Rate(NamedTuple):
    controller: Controller
    severity: Severity
    since: datetime | None
    sentence: str
    errors: Sequence[str] = ()


def severity_of(failed: int, total: int) -> Severity | None:
    """Return "warning" if a tenth of the runs failed, and "error" if half did.

    A single failure is ignored.
    """
    if failed < 2 or 10 * failed < total:
        return None
    return "error" if 2 * failed >= total else "warning"


def is_ongoing(times: Sequence[datetime], now: datetime) -> bool:
    """Return whether the failures at these times, oldest first, are still going on.

    They count as stopped after 30 s with no failure, or after three times their longest gap if that
    is longer.
    """
    longest = max((later - earlier for earlier, later in pairwise(times)), default=timedelta())
    return now - times[-1] < max(QUIET, 3 * longest)


def failure_rates(fleet: Fleet) -> Iterator[Problem]:
    """Report one problem for each operator, because its controllers often share the cause."""
    totals = RECONCILE_ROLLUPS.totals(Window.last(RECENT, fleet.now))
    rates = []
    for status in fleet.statuses:
        if status.figures:
            rates.append(_scraped_rate(status))
        elif status.state != "removed" and totals[status.controller.pk].failures >= 2:
            rates.append(_rate(status.controller, fleet.now))
    for operator, alike in group_by(filter(None, rates), lambda r: r.controller.operator).items():
        alike.sort(key=lambda rate: (rate.severity, rate.controller.name))
        controllers = [rate.controller for rate in alike]
        if operator.scraped:
            fix = "Pilothouse only reads its metrics. The operator's own log says why they fail."
            link = reverse("controller", args=[controllers[0].pk])
        else:
            wait = "kopf.TemporaryError" if controllers[0].runs_kopf else "RetryError"
            fix = (
                "Read the errors of the failed runs. If a run only has to wait for something, "
                f"raise `{wait}`, which is not counted as a failure."
            )
            names = tuple(f"{operator}/{each.name}" for each in controllers)
            query = Query({"controller": names, "result": tuple(sorted(FAILURES))})
            link = search_link("history", str(query))
        yield Problem(
            code="failure-rate",
            severity=alike[0].severity,
            operator=operator,
            title=f"High failure rate in {name_controllers(controllers)}",
            message="\n".join(rate.sentence for rate in alike[:_NAMED]),
            fix=fix,
            link=link,
            since=min((rate.since for rate in alike if rate.since), default=None),
            errors=[error for rate in alike for error in rate.errors],
            controllers=controllers,
        )


def _scraped_rate(status: ControllerStatus) -> Rate | None:
    if not (figures := status.current_figures):
        return None
    failed, total = figures["recent_errors"] or 0, figures["recent"] or 0
    if not (severity := severity_of(failed, total)):
        return None
    sentence = (
        f"By its metrics, {failed:,} of {total:,} runs of {status.controller} failed in the last "
        f"{span(figures['window'])}."
    )
    return Rate(status.controller, severity, None, sentence)


def _rate(controller: Controller, now: datetime) -> Rate | None:
    latest = _latest_runs(controller, now)
    runs = _not_covered(latest, controller, now)
    failed = [run for run in runs if run.failed]
    severity, streaks = severity_of(len(failed), len(runs)), _count_streaks(runs)
    if not severity or streaks < STREAKS_FOR_WARNING:
        return None
    if streaks < STREAKS_FOR_ERROR:
        severity = "warning"
    times = [run.at for run in failed]
    has_lasted = times[-1] - times[0] >= LASTING or len(latest) == MAX_RUNS
    if not (has_lasted and is_ongoing(times, now)):
        return None
    sentence = (
        f"{len(failed):,} of {len(runs):,} runs of {controller} failed since {exact(runs[0].at)}"
    )
    if len(runs) < len(latest):
        sentence += ", leaving out objects that are or were stuck failing"
    rows = Reconcile.objects.filter(pk__in=[run.id for run in failed[-_ERRORS_READ:]])
    errors = list(rows.values_list("error", "traceback"))
    sentence += "".join(f". The latest error: {_first_line(text)}" for text, _ in errors[:1])
    return Rate(controller, severity, times[0], sentence, [kind_of_error(*e) for e in errors])


def _first_line(text: str) -> str:
    return clip(text.partition("\n")[0], 300)


def _count_streaks(runs: Sequence[Run]) -> int:
    """Count the failures that do not follow another failure of the same object."""
    has_failed: dict[str, bool] = {}
    streaks = 0
    for run in runs:
        streaks += run.failed and not has_failed.get(run.key)
        has_failed[run.key] = run.failed
    return streaks


def _latest_runs(controller: Controller, now: datetime) -> list[Run]:
    """Return the controller's recent runs, oldest first. A waiting run has not failed."""
    rows = Reconcile.objects.filter(controller=controller, started_at__gte=now - RECENT)
    columns = "pk", "namespace", "name", "started_at", "outcome", "waiting"
    runs = [
        Run(pk, f"{namespace}/{name}", at, outcome in FAILURES and not waiting)
        for pk, namespace, name, at, outcome, waiting in rows.values_list(*columns)[:MAX_RUNS]
    ]
    return runs[::-1]


def _not_covered(runs: list[Run], controller: Controller, now: datetime) -> list[Run]:
    """Leave out the runs that a `failing` finding covers, or will cover if the failure lasts."""
    lately = Q(resolved_at=None) | Q(resolved_at__gt=now - RECENT)
    for finding in Finding.objects.filter(lately, code="failing", controllers=controller):
        members = finding.all_members
        keys = {each.key for each in members if each.controller == controller.key}
        # A finding lists only its first objects. If that list is cut short, the finding may cover
        # any object. An acknowledged finding covers only the listed ones, so that it hides no
        # others.
        is_cut = max(finding.count, finding.peak) > len(distinct_objects(members))
        covers_all = is_cut and not finding.acknowledged
        end = finding.resolved_at or now
        runs = [run for run in runs if run.at > end or not (covers_all or run.key in keys)]
    last_success = {run.key: run.at for run in runs if not run.failed}
    unrecovered = {r for r in runs if r.failed and r.at >= last_success.get(r.key, r.at)}
    still_failing = TrackedObject.objects.present().filter(
        controller=controller,
        rank=TrackedObject.Rank.FAILING,
        name__in={run.key.partition("/")[2] for run in unrecovered},
    )
    stuck = {"/".join(key) for key in still_failing.values_list("namespace", "name")}
    return [run for run in runs if not (run in unrecovered and run.key in stuck)]
