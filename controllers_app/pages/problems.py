"""The problems with managers, controllers, findings and pauses that the overview lists."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from django.db.models import Count
from django.urls import reverse

from controllers_app.fleet.health import SILENCE
from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Conflict, Finding, Manager, Operator, Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.models.managers import clusters
from controllers_app.pages.findings import title as finding_title
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Window
from core_app.pages.formats import relative
from core_app.pages.states import Problem
from core_app.times import from_epoch
from pilothouse.reports.text import counted
from pilothouse.reports.wording import listed

RECENT = timedelta(minutes=5)
_STALE_STATES = {"behind": ("warning", "History is late"), "blocked": ("error", "Manager blocked")}


def staleness(fleet: Fleet) -> list[Problem]:
    """Return the reasons why the pages may be out of date. Every page shows them."""
    problems = []
    for status in fleet.managers:
        manager = status.manager
        operator, main = str(manager.operator), fleet.main_manager(manager.operator_id)
        if status.state == "silent" and not (main and main.leader):
            problem = Problem("error", "Manager silent", SILENCE, since=manager.last_seen)
        elif status is main and status.state in _STALE_STATES:
            problem = Problem(
                *_STALE_STATES[status.state], status.detail, since=manager.ingest_state.snapshot_at
            )
        else:
            continue
        problems.append(problem._replace(operator=operator))
    for scrape in fleet.scrapes:
        scraper = scrape.scraper
        if scraper.state in _STALE_STATES and not fleet.managers_of(scraper.manager.operator_id):
            lag = Problem(
                *_STALE_STATES[scraper.state], scraper.detail, operator=scrape.target.name
            )
            problems.append(lag)  # The scraper itself is hidden from this user.
    return problems


def no_manager_title(fleet: Fleet) -> str:
    """Return a warning's title if no manager reports on the user's operators, or else ""."""
    if fleet.managers or fleet.scrapes:
        return ""
    return f"No manager{' of your operators' * scoping.allowed_operators().is_limited} is running"


def of_managers(fleet: Fleet) -> Iterator[Problem]:
    if fleet.broker.state == "failing":
        yield Problem("error", "Broker unreachable", fleet.broker.detail)
    for status in fleet.managers:
        manager, main = status.manager, fleet.main_manager(status.manager.operator_id)
        yield from _failing_checks(status)
        if status.state == "silent" and main and main.leader:
            detail = f"{manager.identity} has stopped reporting. Another manager is leading."
            if not fleet.is_lease_held(manager):
                detail += " They share no Lease, so whether both reconcile is unknown."
            since = manager.last_seen
            yield Problem(
                "warning", "A replica is silent", detail, "#health", str(manager.operator), since
            )
        elif status is main:
            yield from _of_manager(status)
            yield from _competing_leaders(fleet.managers_of(manager.operator_id))
    for operator in fleet.stopped_operators:
        detail = "All of its managers have stopped. If it is gone for good, forget it."
        yield Problem("warning", f"{operator} is not running", detail, "#health")


def of_clusters(cluster: str) -> Iterator[Problem]:
    """Report clusters that cannot be told apart for certain, or that share a name."""
    known = clusters()
    if not (known.names or known.namesakes):
        return
    hosted = (
        Operator.objects.filter(retired_at=None, scrape_target=None)
        .select_related("cluster")
        .defer("kinds")
    )
    rows = list(hosted.filter(pk__in=Manager.objects.filter(exit="").values("operator")))
    for row in rows:
        if cluster not in ("", row.cluster_name):
            continue
        lookalikes = [
            o for o in rows if o.name == row.name and o != row and row.may_share_cluster(o)
        ]
        if lookalikes and not row.reported_uid:
            detail = (
                f"It may be the same cluster as that of {listed(map(str, lookalikes), 5)}, so a "
                "pause on one holds on both. Allow its manager to get the namespace kube-system."
            )
            title = f"The cluster of {row} is not identified"
            yield Problem("warning", title, detail, "#health", str(row))
        for name in row.reported_names[-1:]:
            if row.cluster_name.startswith(f"{name}-") and name in known.names:
                detail = f"This one is shown as {row.cluster}. Give it another --cluster-name."
                yield Problem("info", f"Two clusters are named {name}", detail, "", str(row))


def _failing_checks(status: ManagerStatus) -> Iterator[Problem]:
    """Report a replica's failing checks. Standbys count too, as each replica has its own probes."""
    checks = status.snapshot["checks"] if status.snapshot and status.state == "live" else ()
    for check in checks:
        if check["passing"] is False:
            probe = "/healthz" if check["liveness"] else "/readyz"
            detail = (
                f"{check['detail'].rstrip('.')}. So {probe} of {status.manager.identity} fails."
            )
            title = f"The check {check['name']} is failing"
            yield Problem("error", title, detail, "#health", str(status.manager.operator))


def _competing_leaders(managers: Sequence[ManagerStatus]) -> Iterator[Problem]:
    """Report managers of one operator that all lead, because they share no Lease."""
    leaders = [status.manager for status in managers if status.leader]
    # During a failover on one Lease, two heartbeats can briefly both claim to lead.
    if len({leader.lease or leader.pk for leader in leaders}) > 1:
        detail = (
            "They share a name but no Lease, so all of them reconcile, and these pages show the "
            "queues of only one. Use --leader-elect, or give each its own --name. If they run on "
            "different clusters, allow each to get the namespace kube-system."
        )
        title = f"{len(leaders)} managers are leading"
        yield Problem("warning", title, detail, "#health", str(leaders[0].operator))


def is_cut_off(status: ManagerStatus) -> bool:
    """Return whether the manager has reported that it cannot reach its cluster."""
    return status.snapshot is not None and status.snapshot["cluster"]["reachable"] is False


def _of_manager(status: ManagerStatus) -> Iterator[Problem]:
    if not status.snapshot:
        return
    operator, cluster = str(status.manager.operator), status.snapshot["cluster"]
    if is_cut_off(status):
        detail = f"{cluster['server']}: {cluster['detail']}"
        yield Problem("error", "Cluster unreachable", detail, operator=operator)
    for runnable in status.snapshot["runnables"]:
        if runnable["state"] == "restarting":
            title = f"Runnable {runnable['name']} is restarting"
            yield Problem("warning", title, runnable["detail"], operator=operator)


def of_controllers(fleet: Fleet, statuses: Iterable[ControllerStatus]) -> Iterator[Problem]:
    """Report controllers that are not running. Those with the same reason share one problem."""
    idle = defaultdict(list)
    for status in statuses:
        controller = status.controller
        if status.state in ("removed", "refused") or not fleet.main_manager(controller.operator_id):
            continue  # A missing manager is reported as a problem of its own.
        # A failing watch has a finding, which explains why the controller is waiting.
        explained = any(watch["state"] == "failing" for watch in status.watches)
        if status.state != "running" and not explained:
            idle[str(controller.operator), status.state, status.detail].append(controller)
    for (operator, state, detail), controllers in idle.items():
        if len(controllers) == 1:
            title, url = f"{controllers[0]} is {state}", _controller_url(controllers[0].pk)
        else:
            title, url = f"{len(controllers)} controllers are {state}", reverse("controllers")
        yield Problem("warning", title, detail, url, operator)


def failure_severity(failed: int, total: int) -> str:
    """Return "warning" if a tenth of the runs failed, and "error" if half did. One is ignored."""
    if failed < 2 or 10 * failed < total:
        return ""
    return "error" if 2 * failed >= total else "warning"


def of_failures(statuses: Iterable[ControllerStatus]) -> Iterator[Problem]:
    """Report failures that have no finding, such as runs that succeed on the third attempt."""
    totals = RECONCILE_ROLLUPS.totals(window := Window.last(RECENT))
    waits = _count_waits([pk for pk, stats in totals.items() if stats.failures], window)
    found = set(Finding.objects.open().filter(code="failing").values_list("controllers", flat=True))
    for status in statuses:
        controller, report = status.controller, status.report
        if status.state == "removed" or controller.pk in found:
            continue
        stats = totals[controller.pk]
        failed = stats.failures - waits.get(controller.pk, 0)
        if severity := failure_severity(failed, stats.total):
            detail = f"{failed:,} of {stats.total:,} runs failed since {window.since}."
            title = f"Runs of {controller} fail"
        elif report and report["failing_count"] and not status.stale:
            detail = f"The last run failed for {counted(report['failing_count'], 'object')}."
            severity, title = "warning", f"Objects of {controller} are failing"
        else:
            continue
        yield Problem(
            severity, title, detail, _controller_url(controller.pk), str(controller.operator)
        )


def _count_waits(controller_ids: Sequence[int], window: Window) -> dict[int, int]:
    """Count each controller's runs that ended in `error` only because they asked to wait."""
    runs = Reconcile.objects.filter(
        waiting=True,
        controller__in=controller_ids,
        outcome=Reconcile.Outcome.ERROR,
        started_at__gte=from_epoch(window.start),
    )
    return dict(runs.order_by().values_list("controller").annotate(Count("id")))


def of_findings(fleet: Fleet) -> Iterator[Problem]:
    for finding in filter_by_cluster(Finding.objects.unacknowledged(), fleet.cluster).worst_first():
        main = fleet.main_manager(finding.operator_id)
        if finding.code == "watch-failing" and main and is_cut_off(main):
            continue  # The problem "Cluster unreachable" covers it.
        title, operator = finding_title(finding), str(finding.operator)
        url = reverse("finding", args=[finding.pk])
        if finding.is_stale(fleet.now):
            seen = relative((fleet.now - finding.last_seen).total_seconds())
            detail = f"Unconfirmed; last seen {seen}. {finding.message}"
            yield Problem("info", title, detail, url, operator)
        else:
            yield Problem(
                finding.severity, title, finding.message, url, operator, finding.first_seen
            )


def of_pauses(pauses: Sequence[PauseStatus]) -> Iterator[Problem]:
    for status in pauses:
        pause = status.pause
        if all(operator.retired_at for operator in status.operators):
            continue
        scope = f" for {pause.scope}" if pause.namespace or pause.name else ""
        scope += pause.where
        title = f"{pause.controller} is {status.state}{scope}"
        if status.state == "unconfirmed":
            title = f"The pause of {pause.controller}{scope} is unconfirmed"
        detail = f"{pause.by}: “{pause.reason}” {status.detail}"
        if status.held_deletions:
            detail += f" It holds up {counted(len(status.held_deletions), 'deletion')}."
        url = _controller_url(pause.controller_id)
        operator = pause.operator_name if pause.all_clusters else str(pause.controller.operator)
        yield Problem("warning", title, detail, url, operator, pause.created_at)


def of_conflicts(fleet: Fleet) -> Iterator[Problem]:
    """Report the warnings and errors among the conflicts of operators that may be running."""
    running = Conflict.objects.exclude(operator__in=fleet.stopped_operators)
    running = filter_by_cluster(running, fleet.cluster)
    for conflict in running.exclude(severity="info").select_related("operator"):
        url = f"{reverse('conflicts')}#conflict-{conflict.pk}"
        title = f"Conflict over {conflict.subject}"
        yield Problem(conflict.severity, title, conflict.message, url, str(conflict.operator))


def _controller_url(controller_id: int) -> str:
    return reverse("controller", args=[controller_id])
