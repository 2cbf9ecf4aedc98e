"""`pilothouse demo`: something real to look at, with nothing to set up."""

import argparse
import logging
from pathlib import Path

from dashboard.demo.plan import plan_demo
from dashboard.demo.traffic import traffic
from dashboard.hosting import command
from dashboard.hosting.host import serve
from pilothouse.cli import logs


class Command(command.StandaloneCommand):
    help = (
        "Run the examples on a local cluster, with a little traffic, until interrupted. "
        "Your kubeconfig, database and Redis are left alone."
    )

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        command.add_listen_argument(parser)
        parser.add_argument(
            "--data-dir",
            type=Path,
            metavar="FOLDER",
            help="holds the cluster and the database (default: a folder of the demo's own)",
        )

    def perform(self, options: argparse.Namespace) -> None:
        # Some examples fail on purpose. That is in the history; here it would bury the link.
        logs.configure_logging("text", shown=logging.ERROR)
        serve(lambda: plan_demo(options.listen, options.data_dir), traffic)
