"""What is wrong with managers, controllers and collection, each as one line with a link."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta

from django.urls import reverse

from controllers_app.fleet.health import SILENCE
from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Conflict, Finding, Manager, Operator
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.models.managers import clusters
from controllers_app.pages.findings import title as finding_title
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Window
from core_app.pages.formats import relative
from core_app.pages.looks import Problem
from pilothouse.reports.text import counted
from pilothouse.reports.wording import listed

LATELY = timedelta(minutes=5)
WORRYING_SHARE = 0.1  # of a controller's runs
_LAGGING = {"behind": ("warning", "Collection behind"), "blocked": ("error", "Manager blocked")}


def staleness(fleet: Fleet) -> list[Problem]:
    """Reasons not to trust what the pages show. Every page carries these."""
    problems = []
    for status in fleet.managers:
        manager = status.manager
        operator, main = str(manager.operator), fleet.main_manager(manager.operator_id)
        if status.state == "silent" and not (main and main.leader):
            problem = Problem("error", "Manager silent", SILENCE, since=manager.last_seen)
        elif status is main and status.state in _LAGGING:
            problem = Problem(
                *_LAGGING[status.state], status.detail, since=manager.feed.snapshot_at
            )
        else:
            continue
        problems.append(problem._replace(operator=operator))
    for scrape in fleet.scrapes:
        scraper = scrape.scraper
        if scraper.state in _LAGGING and not fleet.managers_of(scraper.manager.operator_id):
            lag = Problem(*_LAGGING[scraper.state], scraper.detail, operator=scrape.target.name)
            problems.append(lag)  # of a scraper that is hidden from this user
    return problems


def absence(fleet: Fleet) -> str:
    """A title, if no manager reports anything that this user may see."""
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
            yield from _rival_leaders(fleet.managers_of(manager.operator_id))
    for operator in fleet.stopped_operators:
        detail = "Every manager of it has stopped. If it is gone for good, forget it."
        yield Problem("warning", f"{operator} is not running", detail, "#health")


def of_clusters(cluster: str) -> Iterator[Problem]:
    """With several clusters: those that cannot be told apart for certain, or that share a name."""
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
        rivals = [o for o in rows if o.name == row.name and o != row and row.may_share_cluster(o)]
        if rivals and not (row.cluster and row.cluster.uid):
            detail = (
                f"It may be the same as that of {listed(map(str, rivals), 5)}, so a pause on one "
                "holds on both. Its manager must be of this release, and allowed to get the "
                "namespace kube-system."
            )
            title = f"The cluster of {row} is not identified"
            yield Problem("warning", title, detail, "#health", str(row))
        for name in row.cluster.reported_names[-1:] if row.cluster else ():
            if row.cluster_name.startswith(f"{name}-") and name in known.names:
                detail = f"This one is shown as {row.cluster}. Give it another --cluster-name."
                yield Problem("info", f"Two clusters are named {name}", detail, "", str(row))


def _failing_checks(status: ManagerStatus) -> Iterator[Problem]:
    """Of any replica, since each is probed by itself."""
    checks = status.snapshot["checks"] if status.snapshot and status.state == "live" else ()
    for check in checks:
        if check["passing"] is False:
            probe = "/healthz" if check["liveness"] else "/readyz"
            detail = (
                f"{check['detail'].rstrip('.')}. So {probe} of {status.manager.identity} fails."
            )
            title = f"The check {check['name']} is failing"
            yield Problem("error", title, detail, "#health", str(status.manager.operator))


def _rival_leaders(managers: Sequence[ManagerStatus]) -> Iterator[Problem]:
    leaders = [status.manager for status in managers if status.leader]
    # On one Lease, two can seem to lead for the moment between their heartbeats.
    if len({leader.lease or leader.pk for leader in leaders}) > 1:
        detail = (
            "They share a name but no Lease, so all of them reconcile, and these pages show the "
            "queues of only one. Use --leader-elect, or give each its own --name."
        )
        if len({s.snapshot["cluster"]["server"] for s in managers if s.snapshot}) > 1 or all(
            leader.lease for leader in leaders
        ):
            detail += " If their clusters differ, let each get the namespace kube-system."
        title = f"{len(leaders)} managers are leading"
        yield Problem("warning", title, detail, "#health", str(leaders[0].operator))


def _of_manager(status: ManagerStatus) -> Iterator[Problem]:
    if not status.snapshot:
        return
    operator, cluster = str(status.manager.operator), status.snapshot["cluster"]
    if cluster["reachable"] is False:
        detail = f"{cluster['server']}: {cluster['detail']}"
        yield Problem("error", "Cluster unreachable", detail, operator=operator)
    for runnable in status.snapshot["runnables"]:
        if runnable["state"] == "restarting":
            title = f"Runnable {runnable['name']} is restarting"
            yield Problem("warning", title, runnable["detail"], operator=operator)


def of_controllers(fleet: Fleet, statuses: Iterable[ControllerStatus]) -> Iterator[Problem]:
    """One problem for each group of controllers that are not running for the same reason."""
    idle = defaultdict(list)
    for status in statuses:
        controller = status.controller
        if status.state in ("removed", "refused") or not fleet.main_manager(controller.operator_id):
            continue  # with no manager up, that is the problem to show
        # A finding says why a watch fails, and that is what the controller waits for.
        explained = any(watch["state"] == "failing" for watch in status.watches)
        if status.state != "running" and not explained:
            idle[str(controller.operator), status.state, status.detail].append(controller)
    for (operator, state, detail), controllers in idle.items():
        if len(controllers) == 1:
            title, url = f"{controllers[0]} is {state}", _url(controllers[0].pk)
        else:
            title, url = f"{len(controllers)} controllers are {state}", reverse("controllers")
        yield Problem("warning", title, detail, url, operator)


def of_failures(statuses: Iterable[ControllerStatus]) -> Iterator[Problem]:
    """Failures that no finding covers, such as those of objects that succeed on a third try."""
    totals = RECONCILE_ROLLUPS.totals(window := Window.last(LATELY))
    found = set(Finding.objects.open().filter(code="failing").values_list("controllers", flat=True))
    for status in statuses:
        controller, report = status.controller, status.report
        if status.state == "removed" or controller.pk in found:
            continue
        stats, share = totals[controller.pk], totals[controller.pk].error_share or 0
        if stats.failures > 1 and share >= WORRYING_SHARE:
            detail = f"{stats.failures:,} of {stats.total:,} runs failed since {window.since}."
            severity, title = "error" if share >= 0.5 else "warning", f"Runs of {controller} fail"
        elif report and report["failing_count"] and not status.stale:
            detail = f"The last run failed for {counted(report['failing_count'], 'object')}."
            severity, title = "warning", f"Objects of {controller} are failing"
        else:
            continue
        yield Problem(severity, title, detail, _url(controller.pk), str(controller.operator))


def _is_cut_off(fleet: Fleet, operator_id: int) -> bool:
    main = fleet.main_manager(operator_id)
    return bool(main and main.snapshot and main.snapshot["cluster"]["reachable"] is False)


def of_findings(fleet: Fleet) -> Iterator[Problem]:
    for finding in filter_by_cluster(Finding.objects.pressing(), fleet.cluster).worst_first():
        if finding.code == "watch-failing" and _is_cut_off(fleet, finding.operator_id):
            continue  # "Cluster unreachable" says it better
        url, operator = reverse("finding", args=[finding.pk]), str(finding.operator)
        if finding.is_stale(fleet.now):
            seen = relative((fleet.now - finding.last_seen).total_seconds())
            detail = f"Unconfirmed; last seen {seen}. {finding.message}"
            yield Problem("info", finding_title(finding), detail, url, operator)
        else:
            yield Problem(
                finding.severity,
                finding_title(finding),
                finding.message,
                url,
                operator,
                finding.first_seen,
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
        url, operator = (
            _url(pause.controller_id),
            pause.operator_name if pause.all_clusters else str(pause.controller.operator),
        )
        yield Problem("warning", title, detail, url, operator, pause.created_at)


def of_conflicts(fleet: Fleet) -> Iterator[Problem]:
    """The conflicts that are warnings or errors, of the operators that may be running."""
    running = Conflict.objects.exclude(operator__in=fleet.stopped_operators)
    running = filter_by_cluster(running, fleet.cluster)
    for conflict in running.exclude(severity="info").select_related("operator"):
        url = f"{reverse('conflicts')}#conflict-{conflict.pk}"
        title = f"Conflict over {conflict.subject}"
        yield Problem(conflict.severity, title, conflict.message, url, str(conflict.operator))


def _url(controller_id: int) -> str:
    return reverse("controller", args=[controller_id])
