"""Checks that each operator has one manager that leads, reports and reaches its cluster."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from controllers_app.fleet.health import SILENCE
from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.status import Fleet
from controllers_app.models import Manager, Operator
from controllers_app.models.findings import STALE_AFTER
from core_app.pages.formats import exact
from dashboard.checks.errors import kind_of_error
from dashboard.checks.problem import Problem
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.wording import listed

MANAGERS_LINK = "/#managers"
FAILOVER = timedelta(seconds=45)  # How long a standby may take to get a dead leader's Lease.


def stopped_operators(fleet: Fleet) -> Iterator[Problem]:
    return (_stopped(operator, fleet) for operator in fleet.stopped_operators)


def _stopped(operator: Operator, fleet: Fleet) -> Problem:
    return Problem(
        code="operator-stopped",
        severity="warning",
        operator=operator,
        title="Operator stopped",
        message=f"All managers of {operator} have stopped, so nothing is being reconciled.",
        fix="Start it again, or scale its Deployment up. If it is gone for good, forget it.",
        link=MANAGERS_LINK,
        since=fleet.last_heard.get(operator.pk),
    )


def managers(fleet: Fleet) -> Iterator[Problem]:
    for operator, replicas in group_by(fleet.managers, lambda s: s.manager.operator).items():
        main = fleet.main_manager(operator.pk)
        silent = [each.manager for each in replicas if each.state == "silent"]
        if missed := [each for each in silent if not _is_replaced(each, main, fleet)]:
            yield _silent(operator, missed)
        elif main is None:
            yield _stopped(operator, fleet)
        yield from (_silent_replica(each, main, fleet) for each in silent if each not in missed)
        yield from _several_leaders(operator, replicas)
        yield from _failing_checks(operator, replicas)
        yield from _late_reports(fleet, operator, replicas)
        if main and main.state == "live" and main.snapshot:
            yield from _of_snapshot(operator, main.snapshot)


def _is_replaced(silent: Manager, main: ManagerStatus | None, fleet: Fleet) -> bool:
    """Return whether another manager has taken over from the silent one, or is about to."""
    if main and main.leader:
        return True
    if not silent.lease:
        return False
    if main and main.manager.lease == silent.lease and fleet.now - silent.last_seen < FAILOVER:
        return True
    peers = Manager.objects.filter(operator=silent.operator_id, lease=silent.lease)
    return peers.filter(ingest_state__first_led_at__gt=silent.last_seen).exists()


def _silent(operator: Operator, silent: Sequence[Manager]) -> Problem:
    last = max(silent, key=lambda manager: manager.last_seen)
    return Problem(
        code="manager-silent",
        severity="error",
        operator=operator,
        title="Manager silent",
        message=f"The manager on {last.host} has sent no heartbeat since "
        f"{exact(last.last_seen)}, and no other manager is leading. {SILENCE}",
        fix="Look at its Pod and its log, with `kubectl describe pod` and `kubectl logs "
        "--previous`. If it is running, check that it reaches the database. If it is gone for "
        "good, forget it.",
        link=MANAGERS_LINK,
        since=last.last_seen,
    )


def _silent_replica(manager: Manager, main: ManagerStatus | None, fleet: Fleet) -> Problem:
    sentences = [f"The manager on {manager.host} has stopped reporting."]
    if main and main.leader:
        sentences.append("Another one is leading.")
        if not fleet.is_lease_held(manager):
            sentences.append("They share no Lease, so whether both reconcile is unknown.")
    elif main:
        sentences.append("Another one is waiting for the Lease.")
    return Problem(
        code="replica-silent",
        severity="warning",
        operator=manager.operator,
        cause=[manager.identity],
        title="Replica silent",
        message=" ".join(sentences),
        fix="Find out why its Pod ended, or why it cannot reach the database. If it is gone for "
        "good, forget it.",
        link=MANAGERS_LINK,
        since=manager.last_seen,
    )


def _several_leaders(operator: Operator, replicas: Sequence[ManagerStatus]) -> Iterator[Problem]:
    leaders = [status.manager for status in replicas if status.leader]
    # During a failover on one Lease, two heartbeats can briefly both claim to lead.
    if len({leader.lease or leader.pk for leader in leaders}) > 1:
        yield Problem(
            code="several-leaders",
            severity="warning",
            operator=operator,
            title="Several leaders",
            message=f"{len(leaders)} managers share a name but no Lease, so all of them reconcile. "
            "These pages show the queues of only one.",
            fix="Use `--leader-elect`, or give each its own `--name`. If they run on different "
            "clusters, allow each to get the namespace kube-system.",
            link=MANAGERS_LINK,
        )


def _failing_checks(operator: Operator, replicas: Sequence[ManagerStatus]) -> Iterator[Problem]:
    """Report the checks that fail a probe. Standbys are included, as each has its own probes."""
    failing = [
        (status.manager.host, check)
        for status in replicas
        if status.snapshot and status.state == "live"
        for check in status.snapshot["checks"]
        if check["passing"] is False
    ]
    for name, alike in group_by(failing, lambda each: each[1]["name"]).items():
        check = alike[0][1]
        probe, effect = "/readyz", "sends the Pod no webhook requests"
        if check["liveness"]:
            probe, effect = "/healthz", "restarts the container"
        yield Problem(
            code="check-failing",
            severity="error",
            operator=operator,
            cause=[name],
            title=f"Failing check {name}",
            message=f"{check['detail'].rstrip('.')}. So {probe} on "
            f"{listed([host for host, _ in alike], 5)} fails.",
            fix=f"Fix what the check reports. While the probe fails, Kubernetes {effect}.",
            errors=[kind_of_error(each["detail"]) for _, each in alike],
            link=MANAGERS_LINK,
        )


def _late_reports(
    fleet: Fleet, operator: Operator, replicas: Sequence[ManagerStatus]
) -> Iterator[Problem]:
    main = fleet.main_manager(operator.pk)
    if main is None:
        return
    since = main.manager.ingest_state.snapshot_at
    # If the operator's own code blocks the event loop, the manager reports that itself, and names
    # the line of code.
    explained = operator.findings.open().filter(code="slow-reconcile", severity="error")
    if main.state == "blocked" and not explained.filter(last_seen__gt=fleet.now - STALE_AFTER):
        yield Problem(
            code="manager-blocked",
            severity="warning",
            operator=operator,
            title="Manager blocked",
            message="The manager is up, but its event loop does not answer. Nothing is "
            "reconciled, and no webhook answers.",
            fix="No line of the operator's code was found at fault. Check whether the Pod is short "
            "of CPU or memory, and restart the manager.",
            link=MANAGERS_LINK,
            since=since,
        )
    errors = [each.manager.broker_error for each in replicas if each.alive]
    if error := next(filter(None, errors), ""):
        title, fix = "Redis unreachable", "Start Redis, or correct `PILOTHOUSE_REDIS_URL`."
        message = f"Redis cannot be reached: {error.rstrip('.')}."
    elif main.state != "behind":
        return
    elif fleet.is_disk_full:
        title, message = "Disk full", main.detail
        fix = "Free some space, or enlarge the volume. Storing then carries on by itself."
    else:
        title, message = "Late history", main.detail
        fix = "Check that a process runs with `--role worker`, and read its log."
    yield Problem(
        code="history-late",
        severity="error" if error or fleet.is_disk_full else "warning",
        operator=operator,
        title=title,
        message=f"{message} The operator keeps working, but history and findings are out of date.",
        fix=fix,
        errors=[title],
        link=MANAGERS_LINK,
        since=since,
    )


def _of_snapshot(operator: Operator, snapshot: Snapshot) -> Iterator[Problem]:
    if (cluster := snapshot["cluster"])["reachable"] is False:
        yield Problem(
            code="cluster-unreachable",
            severity="error",
            operator=operator,
            title="Cluster unreachable",
            message=cluster["detail"] or f"Cannot reach {cluster['server']}.",
            fix="Check the API server, and the network and credentials of the manager. The "
            "manager keeps trying, and catches up by itself.",
            link=MANAGERS_LINK,
        )
    for runnable in snapshot["runnables"]:
        if runnable["state"] == "restarting":
            yield Problem(
                code="runnable-failing",
                severity="warning",
                operator=operator,
                cause=[runnable["name"]],
                title=f"Failing runnable {runnable['name']}",
                message=runnable["detail"],
                fix="The manager's log has the traceback. The manager keeps restarting the task.",
                errors=[kind_of_error(runnable["detail"])],
                link=MANAGERS_LINK,
            )
