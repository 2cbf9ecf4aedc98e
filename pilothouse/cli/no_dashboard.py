"""`run --no-dashboard` runs only the manager, and logs its conflicts and findings."""

import argparse
import logging
import time
from contextlib import suppress

from pilothouse.cli import hosted_script
from pilothouse.cli.conflicts import describe_conflicts
from pilothouse.cli.host import Host
from pilothouse.cli.logs import configure_logging
from pilothouse.cli.pause_check import refuse_unread_pauses
from pilothouse.cli.startup import local_folder, prepare_operator
from pilothouse.inputs.errors import StartupError
from pilothouse.reports.findings import Finding
from pilothouse.runtime import ManagerStopped

logger = logging.getLogger("pilothouse")

FINDINGS_EVERY = 2  # In seconds.
_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}


def perform(options: argparse.Namespace) -> None:
    configure_logging(options.log_format, options.log_level)
    hosted_script.serve(options, lambda host: _start(host, options))


def _start(host: Host, options: argparse.Namespace) -> None:
    if options.listen or options.role:
        raise StartupError(
            "--no-dashboard runs the manager alone, so it takes no --listen or --role. "
            "For its probes and metrics, use --metrics-listen."
        )
    if options.data_dir and not options.local_cluster:
        raise StartupError("With --no-dashboard, only --local-cluster has a use for --data-dir.")
    if options.scrape:
        raise StartupError("Only the dashboard shows what --scrape reads, so drop --no-dashboard.")
    if options.canary:
        raise StartupError(
            "--canary keeps its count and its pause in the dashboard's database, so drop "
            "--no-dashboard."
        )
    if not (options.operators or options.observe):
        raise StartupError("--no-dashboard needs an OPERATOR to run.")
    operator = prepare_operator(options)
    refuse_unread_pauses(operator, options, None)
    operator.try_addresses()
    if (cluster := operator.cluster) is None:
        folder = local_folder(options)
        host.lock(folder)
        cluster = host.launch_local_cluster(folder)
    for conflict in operator.manager.registry.conflicts():
        logger.log(_LEVELS[conflict["severity"]], "Conflict: %s", describe_conflicts([conflict]))
    host.start_manager(operator, cluster, lambda thread: None)
    host.checks.append(FindingsLog(host).poll)
    host.rows.append(("Dashboard", "none, so no history is kept and no pause applies"))


class FindingsLog:
    """Logs each finding when it begins, and when the manager stops reporting it."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._open: dict[str, Finding] = {}
        self._due = 0.0

    def poll(self) -> None:
        if time.monotonic() >= self._due and (thread := self._host.thread):
            with suppress(TimeoutError, ManagerStopped):
                self._log_changes(thread.snapshot()["findings"])
            self._due = time.monotonic() + FINDINGS_EVERY

    def _log_changes(self, findings: list[Finding]) -> None:
        before, self._open = self._open, {each["key"]: each for each in findings}
        for each in findings:
            if before.pop(each["key"], None) is None:
                parts = f"Finding {each['code']}: {each['message']}", f"Fix: {each['fix']}"
                text = "\n".join([*parts, each["snippet"]]).rstrip()
                logger.log(_LEVELS[each["severity"]], "%s", text)
        for each in before.values():
            logger.info("Finding %s is no longer reported: %s", each["code"], each["message"])
