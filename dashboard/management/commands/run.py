"""`pilothouse run`: operators, the dashboard and all that they need, in one command."""

import argparse
from pathlib import Path

from dashboard.hosting import command
from dashboard.hosting.host import serve
from dashboard.hosting.plan import ROLES, WEBHOOK_ADDRESS, plan_run
from pilothouse.cli import logs, operators


class Command(command.StandaloneCommand):
    help = "Run operators, with the dashboard and API, until interrupted."

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.usage = "%(prog)s [OPERATOR ...] [OPTIONS]"
        operators.add_operator_arguments(parser, required=False)
        parser.add_argument(
            "--strict", action="store_true", help="refuse to start with an error conflict"
        )
        _add_cluster_arguments(parser)
        _add_webhook_arguments(parser)
        _add_process_arguments(parser)
        operators.add_ansible_arguments(parser)

    def perform(self, options: argparse.Namespace) -> None:
        logs.configure_logging(options.log_format)
        serve(lambda: plan_run(options))


def _add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("cluster").add_argument
    add("--kubeconfig", metavar="FILE", help="default: as kubectl, then the Pod's credentials")
    add("--context", metavar="NAME", help="the kubeconfig context to use")
    add(
        "--namespace",
        action="append",
        default=[],
        type=command.namespace,
        metavar="NAME",
        help="watch only this namespace (repeatable; default: all)",
    )
    add(
        "--local-cluster",
        action="store_true",
        help="start a private Kubernetes API server, its state kept in the data folder",
    )
    add(
        "--apply",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="apply this manifest, or folder of them, first (repeatable)",
    )


def _add_webhook_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("webhooks").add_argument
    add(
        "--webhook-listen",
        type=command.address,
        metavar="HOST:PORT",
        help=f"default: {WEBHOOK_ADDRESS}, or a free port with --local-cluster",
    )
    add(
        "--webhook-url",
        type=command.https_url,
        metavar="URL",
        help="install webhook configurations that point there, and remove them on exit",
    )
    add(
        "--cert-dir",
        type=Path,
        metavar="FOLDER",
        help="holds tls.crt and tls.key (default: a self-signed pair)",
    )
    add("--client-ca", type=Path, metavar="FILE", help="admit only callers that this CA signed")


def _add_process_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("process")
    add = group.add_argument
    command.add_listen_argument(group)
    add(
        "--metrics-listen",
        type=command.address,
        metavar="HOST:PORT",
        help="serve the manager's /healthz, /readyz and /metrics, with no sign-in (default: off)",
    )
    add(
        "--data-dir",
        metavar="FOLDER",
        help="holds the database and secrets (default: one per cluster)",
    )
    add(
        "--role",
        action="append",
        choices=ROLES,
        help="what this process does (repeatable; default: all)",
    )
    add(
        "--leader-elect",
        action="store_true",
        help="reconcile only while holding a Lease; needs PILOTHOUSE_DATABASE_URL",
    )
    add(
        "--lease-namespace",
        type=command.namespace,
        metavar="NAME",
        help="where the Lease lives (default: the context's or the Pod's namespace)",
    )
    add("--log-format", choices=logs.FORMATS, default="text", help="default: %(default)s")
