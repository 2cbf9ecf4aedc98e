"""What one `run` is to do, checked before anything is started or downloaded."""

import argparse
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from dashboard.hosting import command
from dashboard.hosting.environment import has_outside_database, has_outside_redis
from pilothouse import Manager
from pilothouse.cli.conflict_report import count, describe_conflicts
from pilothouse.cli.loader import is_watches_file
from pilothouse.cli.operators import load_operators
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents
from pilothouse.local.data_folder import DataFolder
from pilothouse.runtime import Options

ROLES = ("web", "manager", "worker")
WEBHOOK_ADDRESS = Address("127.0.0.1", 9443)
FREE_ADDRESS = Address("127.0.0.1", 0)


@dataclass(frozen=True)
class Operator:
    manager: Manager
    cluster: ClusterConfig | None  # None for a local cluster, which has yet to start
    options: partial[Options]  # lacks only `cluster`
    addresses: dict[str, Address] = field(default_factory=dict)  # that it will bind, by option


@dataclass(frozen=True)
class Plan:
    """A role that this process does not play is None or False."""

    folder: DataFolder
    listen: Address | None
    operator: Operator | None
    worker: bool = True
    log_format: str = "text"
    notes: tuple[str, ...] = ()  # for the banner

    @property
    def local_cluster(self) -> bool:
        return self.operator is not None and self.operator.cluster is None


def plan_run(options: argparse.Namespace) -> Plan:
    roles = set(options.role or ROLES)
    _check_roles(roles, options)
    operator = _plan_operator(options) if "manager" in roles else None
    return Plan(
        folder=DataFolder.chosen(options.data_dir) or _default_folder(operator),
        listen=options.listen if "web" in roles else None,
        operator=operator,
        worker="worker" in roles,
        log_format=options.log_format,
    )


def _check_roles(roles: set[str], options: argparse.Namespace) -> None:
    if "manager" not in roles and (options.local_cluster or options.apply):
        raise StartupError("--local-cluster and --apply need --role manager.")
    if len(roles & {"manager", "worker"}) == 1 and not (
        has_outside_database() and has_outside_redis()
    ):
        raise StartupError(
            "A manager and a worker in separate processes must share a database and Redis. "
            "Set PILOTHOUSE_DATABASE_URL and PILOTHOUSE_REDIS_URL, "
            "or give this one both --role manager and --role worker."
        )


def _default_folder(operator: Operator | None) -> DataFolder:
    if operator is None:
        return DataFolder.named("default") if has_outside_database() else DataFolder.last_used()
    if operator.cluster is None:
        return DataFolder.named("local")
    return DataFolder.for_server(operator.cluster.server)


def _plan_operator(options: argparse.Namespace) -> Operator:
    _check_manager_options(options)
    manager = load_operators(options)
    registry = manager.registry.describe()
    errors = [conflict for conflict in registry["conflicts"] if conflict["severity"] == "error"]
    if options.strict and errors:
        raise StartupError(
            f"--strict refuses to start with {count(len(errors), 'error conflict')}.\n\n"
            + describe_conflicts(errors)
        )
    documents = read_documents(options.apply)
    local = options.local_cluster
    cluster = None if local else ClusterConfig.load(options.kubeconfig, options.context)

    webhook_listen = options.webhook_listen or (FREE_ADDRESS if local else WEBHOOK_ADDRESS)
    addresses = {"--webhook-listen": webhook_listen} if registry["webhooks"] else {}
    if options.metrics_listen:
        addresses["--metrics-listen"] = options.metrics_listen
    return Operator(
        manager,
        cluster,
        partial(
            Options,
            namespaces=tuple(dict.fromkeys(options.namespace or _watch_namespace(options))),
            documents=tuple(documents),
            webhook_listen=webhook_listen,
            cert_dir=options.cert_dir,
            client_ca=options.client_ca,
            install_webhooks=local or bool(options.webhook_url),
            webhook_url=options.webhook_url,
            metrics_listen=options.metrics_listen,
            leader_elect=options.leader_elect,
            lease_namespace=options.lease_namespace,
        ),
        addresses,
    )


def _watch_namespace(options: argparse.Namespace) -> list[str]:
    """Where Operator SDK's own Deployments say which namespaces to watch."""
    if not any(map(is_watches_file, options.operators)):
        return []
    names = os.environ.get("WATCH_NAMESPACE", "").replace(",", " ").split()
    try:
        return [command.namespace(name) for name in names]
    except argparse.ArgumentTypeError as error:
        raise StartupError(f"WATCH_NAMESPACE: {error}.") from None


def _check_manager_options(options: argparse.Namespace) -> None:
    if options.local_cluster and (options.kubeconfig or options.context):
        raise StartupError(
            "--local-cluster brings its own cluster: drop --kubeconfig and --context."
        )
    if options.leader_elect and not has_outside_database():
        raise StartupError(
            "--leader-elect needs a database that every replica shares, or a pause would reach "
            "only one of them. Set PILOTHOUSE_DATABASE_URL."
        )
    if options.lease_namespace and not options.leader_elect:
        raise StartupError("--lease-namespace needs --leader-elect.")
    if has_outside_database() and not options.name:
        raise StartupError(
            "With PILOTHOUSE_DATABASE_URL set, give the operator a --name: pauses and history "
            "hang on it, and must not change when a file is renamed."
        )
    files = [options.client_ca] if options.client_ca else []
    if options.cert_dir:
        files += [options.cert_dir / "tls.crt", options.cert_dir / "tls.key"]
    for file in files:
        _check_readable(file)


def _check_readable(file: Path) -> None:
    try:
        file.open("rb").close()
    except OSError as error:
        raise StartupError(f"Cannot read {file}: {str(error.strerror).lower()}.") from None
