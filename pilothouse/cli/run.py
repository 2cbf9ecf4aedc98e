"""Defines the options of `pilothouse run`, with or without a dashboard."""

import argparse
from pathlib import Path

from pilothouse.cli import arguments, kopf_options, logs, observing, operators
from pilothouse.cli.startup import WEBHOOK_ADDRESS

ROLES = ("web", "manager", "worker")
HELP = "Run operators, with the dashboard and API, until interrupted."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPERATOR ...] [OPTIONS] [--as-script [-- ARGUMENT ...]]"
    operators.add_operator_arguments(parser, required=False)
    parser.add_argument(
        "--strict", action="store_true", help="refuse to start if a conflict is an error"
    )
    parser.add_argument(
        "--revision",
        type=arguments.revision,
        metavar="TEXT",
        help="this build's name; a change is shown as a deploy (default: a digest of the source)",
    )
    arguments.add_canary_argument(parser)
    parser.add_argument(
        "--reload",
        action="store_true",
        help="for development: restart the operator when its source changes",
    )
    arguments.add_progress_deadline_argument(parser)
    _add_cluster_arguments(parser)
    observing.add_arguments(parser)
    _add_webhook_arguments(parser)
    _add_process_arguments(parser)
    kopf_options.add_arguments(parser)
    operators.add_ansible_arguments(parser)


def _add_cluster_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cluster")
    arguments.add_cluster_arguments(group)
    add = group.add_argument
    add(
        "--cluster-name",
        type=arguments.cluster_name,
        metavar="NAME",
        help="the cluster's name in the dashboard (default: from the kubeconfig's context)",
    )
    add(
        "--local-cluster",
        action="store_true",
        help="start a private Kubernetes API server, which keeps its state in the data folder",
    )
    add(
        "--apply",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="apply this manifest, or this folder and its subfolders, at start (repeatable)",
    )


def _add_webhook_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("webhooks").add_argument
    add(
        "--webhook-listen",
        type=arguments.address,
        metavar="HOST:PORT",
        help=f"where to serve webhooks (default: {WEBHOOK_ADDRESS}, or a free port with "
        "--local-cluster)",
    )
    add(
        "--webhook-url",
        type=arguments.https_url,
        metavar="URL",
        help="install webhook configurations that call this URL, and remove them on exit",
    )
    add(
        "--cert-dir",
        type=Path,
        metavar="FOLDER",
        help="the folder with tls.crt and tls.key (default: a self-signed certificate)",
    )
    add(
        "--client-ca",
        type=Path,
        metavar="FILE",
        help="accept only client certificates that this CA signed",
    )


def _add_process_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("process")
    add = group.add_argument
    add(
        "--no-dashboard",
        action="store_true",
        help="run the manager alone: no database, Redis, worker, history or pauses",
    )
    arguments.add_listen_argument(group)
    add(
        "--metrics-listen",
        type=arguments.address,
        metavar="HOST:PORT",
        help="serve the manager's /healthz, /readyz and /metrics, with no sign-in (default: off)",
    )
    add(
        "--data-dir",
        metavar="FOLDER",
        help="the folder for the database and secrets (default: one per cluster)",
    )
    add(
        "--role",
        action="append",
        choices=ROLES,
        help="the part that this process runs (repeatable; default: all)",
    )
    add(
        "--leader-elect",
        action="store_true",
        help="reconcile only while holding a Lease; a dashboard needs a shared database",
    )
    add(
        "--lease-namespace",
        type=arguments.namespace,
        metavar="NAME",
        help="the Lease's namespace (default: the context's or the Pod's namespace)",
    )
    add(
        "--log-format",
        type=logs.log_format,
        metavar="{text,json}",
        help="the log's format; kopf's plain and full mean text (default: text)",
    )
    add(
        "--log-level",
        action="extend",
        default=[],
        type=logs.levels,
        metavar="[LOGGER=]LEVEL",
        help=f"{', '.join(logs.LEVELS)}, for the log and history (repeatable; default: info)",
    )
