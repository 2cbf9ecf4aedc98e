"""Starts the parts of `run` in order: Redis, worker, database, web server and manager."""

import argparse
import sys
from contextlib import closing, suppress

from dashboard.hosting.environment import has_outside_database, has_outside_redis, set_up_django
from dashboard.hosting.plan import RunPlan, plan_run
from dashboard.hosting.worker import supervised_worker
from dashboard.notifications.receivers import configuration
from pilothouse.cli import hosted_script
from pilothouse.cli.host import Host
from pilothouse.cli.logs import configure_logging
from pilothouse.local.process import Supervised
from pilothouse.local.redis import RedisServer


def perform(options: argparse.Namespace) -> None:
    configure_logging(options.log_format, options.log_level)
    hosted_script.serve(options, lambda host: start(host, plan_run(options)))


def start(host: Host, plan: RunPlan) -> None:
    stack, folder, operator = host.stack, plan.folder, plan.operator
    notifies = bool(configuration().receivers)  # This also rejects a bad receiver URL or severity.
    folder.create()
    # Web and worker replicas on an outside database can share a data folder.
    if operator or not has_outside_database():
        host.lock(folder)
    listener, url = None, None
    if plan.listen:
        listener = stack.enter_context(plan.listen.listen("--listen"))
        bound = plan.listen._replace(port=listener.getsockname()[1])
        url = f"http://{bound.nearby()}"
    redis = None
    if operator:
        operator.try_addresses()
        if not has_outside_redis():
            redis = RedisServer(folder.path / "redis")
            stack.callback(redis.stop)
    set_up_django(
        folder,
        listen_url=url,
        any_host=bool(plan.listen and plan.listen.is_everywhere),
        redis_url=redis.url if redis else None,
    )

    # All input has been checked. Start the slowest parts first, so that they overlap with the rest.
    cluster = operator and (operator.cluster or host.launch_local_cluster(folder))
    if redis:
        redis.launch()
        redis.wait_ready()
    worker = None
    if plan.worker:
        worker = supervised_worker(folder, plan.log_format, plan.log_levels)
        stack.callback(_checkpoint_sqlite)
        stack.callback(worker.stop)
        worker.start()

    from dashboard.collection.bridge import Bridge
    from dashboard.hosting.database import Database
    from dashboard.hosting.web import WebServer, dashboard_rows

    with_admin = bool(plan.listen) or not has_outside_database()
    database = Database(folder, with_admin=with_admin, beside_manager=bool(operator))
    stack.callback(database.stop)
    host.checks.append(database.check)
    database.start(outside=has_outside_database())
    if worker:
        # Under a newer schema the worker would exit and be restarted again and again, each time
        # taking messages from a newer worker.
        host.checks.append(lambda: _keep_running(worker, not database.is_newer))
    folder.remember(url)
    if operator and operator.cluster:
        folder.remember_use(operator.cluster.server, operator.manager.name)
    if listener:
        web = WebServer(listener, database, beside_manager=bool(operator))
        stack.callback(web.stop)
        host.checks.append(web.check)
        web.start()
    if operator and cluster:
        bridge = Bridge(folder)
        if worker and redis:
            # A graceful stop lets the worker finish its batch and its notifications. The worker
            # then takes a second or two to return messages to Redis. A private Redis stops with
            # this process, so that time is spent only if work is unfinished.
            stack.callback(
                lambda: worker.stop(grace=5 if notifies or bridge.has_unstored_records else 0)
            )
        # The bridge stops after the manager, so that it ships the records of the last runs.
        stack.callback(bridge.stop)
        host.start_manager(operator, cluster, bridge.start, bridge.sink)

    host.rows.append(("Data", str(folder.path)))
    if url:
        # JSON output probably goes to a log collector, and the sign-in link is a credential.
        private = sys.stdout.isatty() and plan.log_format == "text"
        host.rows += dashboard_rows(url, folder, with_link=private and database.ready)


def _checkpoint_sqlite() -> None:
    """Move SQLite's write-ahead log into the database file. A killed worker does not do that."""
    from django.db import Error, connection

    from dashboard.database.size import trim_wal

    with suppress(Error), closing(connection):
        trim_wal(0)


def _keep_running(process: Supervised, is_wanted: bool) -> None:
    if is_wanted:
        process.start()
    else:
        process.stop()
