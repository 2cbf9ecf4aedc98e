"""Checks the options of `run` with a dashboard, before anything is started or downloaded."""

import argparse
from dataclasses import dataclass

from dashboard.hosting.environment import (
    has_outside_database,
    has_outside_redis,
    reject_operator_django_settings,
)
from pilothouse.cli.arguments import DASHBOARD_ADDRESS
from pilothouse.cli.pause_check import refuse_unread_pauses
from pilothouse.cli.run import ROLES
from pilothouse.cli.startup import Operator, prepare_operator
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder


@dataclass(frozen=True)
class RunPlan:
    """What `run` starts. If the process lacks a role, that role's field is None or False."""

    folder: DataFolder
    listen: Address | None
    operator: Operator | None
    worker: bool = True
    log_format: str = "text"
    log_levels: tuple[str, ...] = ()


def plan_run(options: argparse.Namespace) -> RunPlan:
    roles = set(options.role or ROLES)
    _check_roles(roles, options)
    operator = None
    if "manager" in roles:
        _check_database(options)
        with reject_operator_django_settings():
            operator = prepare_operator(options)
    folder = DataFolder.chosen(options.data_dir) or _default_folder(operator)
    if operator and not has_outside_database():
        refuse_unread_pauses(operator, options, folder)
    listen = (options.listen or DASHBOARD_ADDRESS) if "web" in roles else None
    liveness = operator.addresses.get("--liveness") if operator else None
    if listen and liveness and listen.port == liveness.port:
        raise StartupError(
            f"The dashboard and kopf's liveness endpoint both need port {listen.port}. "
            "Move the dashboard with --listen, or the endpoint with --liveness."
        )
    return RunPlan(
        folder=folder,
        listen=listen,
        operator=operator,
        worker="worker" in roles,
        log_format=options.log_format,
        log_levels=tuple(options.log_level),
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


def _check_database(options: argparse.Namespace) -> None:
    if options.leader_elect and not has_outside_database():
        raise StartupError(
            "--leader-elect needs a database that every replica shares, or a pause would reach "
            "only one of them. Set PILOTHOUSE_DATABASE_URL, or use --no-dashboard."
        )
    if has_outside_database() and not options.name:
        raise StartupError(
            "With PILOTHOUSE_DATABASE_URL set, give the operator a --name: pauses and history "
            "are stored under that name, so it must not change when a file is renamed."
        )


def _default_folder(operator: Operator | None) -> DataFolder:
    if operator is None:
        return DataFolder.named("default") if has_outside_database() else DataFolder.last_used()
    if operator.cluster is None:
        return DataFolder.named("local")
    return DataFolder.for_server(operator.cluster.server)
