"""`pilothouse demo`, which runs the examples on a local cluster with no setup."""

import argparse
import logging
from pathlib import Path

from dashboard.demo.plan import plan_demo
from dashboard.demo.traffic import traffic
from dashboard.hosting.host import start
from pilothouse.cli import arguments, logs
from pilothouse.cli.host import Host
from pilothouse.inputs.address import Address

HELP = (
    "Run the examples on a local cluster, with a little traffic, until interrupted. "
    "Your kubeconfig, database and Redis are left alone."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_listen_argument(parser)
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="FOLDER",
        help="holds the cluster and the database (default: a folder of the demo's own)",
    )


def perform(options: argparse.Namespace) -> None:
    # Some examples fail on purpose. Their errors are in the history, and would bury the sign-in
    # link in the terminal.
    logs.configure_logging("text", shown=logging.ERROR)
    logging.getLogger().handlers[0].addFilter(lambda line: line.name != "kopf.objects")
    listen = options.listen or arguments.DASHBOARD_ADDRESS
    Host().serve(lambda host: _start(host, listen, options.data_dir), "text")


def _start(host: Host, listen: Address, data_dir: Path | None) -> None:
    plan, workloads = plan_demo(listen, data_dir)
    start(host, plan, traffic)
    controllers = workloads.process()
    host.stack.callback(controllers.stop, grace=0)
    controllers.start()
