"""`pilothouse plan` shows what an operator's code would change in a live cluster."""

import argparse
import logging
import sys
from contextlib import AsyncExitStack, redirect_stdout
from functools import partial

import uvloop

from pilothouse.cli import arguments, logs, operators, plan_output
from pilothouse.cli.process_exit import limit_wait_for_threads
from pilothouse.cli.startup import check_cluster_options, local_folder
from pilothouse.client import http_libraries
from pilothouse.client.connection import Connection
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.kubeconfig import NOWHERE, point_clients_at
from pilothouse.kopf.script import Script
from pilothouse.kube.config import ClusterConfig
from pilothouse.plan.field_manager import operators_seen
from pilothouse.plan.planner import Planner, forbid_real_writes
from pilothouse.plan.results import Plan, Skipped
from pilothouse.registry.controllers import PlannedController
from pilothouse.registry.manager import Manager
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.wording import listed
from pilothouse.runtime.tasks import spawn

HELP = (
    "Show what operators would change in a cluster, and change nothing. It exits with 0 if nothing "
    "would change, with 3 if something would, and with 1 if a run fails or a write is refused."
)
WOULD_CHANGE = 3
_SAY_WHICH = "Give the running operator's name with --name."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s OPERATOR ... [OPTIONS]"
    operators.add_operator_arguments(parser, required=True)
    parser.add_argument(
        "--controller",
        action="append",
        default=[],
        metavar="NAME",
        help="plan only this controller (repeatable; default: all that are plannable)",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument(
        "--diff", action="store_true", help="print old and new values too, with Secrets masked"
    )
    output.add_argument("--json", action="store_true", help="print every change as JSON")
    cluster = parser.add_argument_group("cluster")
    arguments.add_cluster_arguments(cluster)
    cluster.add_argument(
        "--local-cluster",
        action="store_true",
        help="use the cluster that `run --local-cluster` is running",
    )
    cluster.add_argument("--data-dir", metavar="FOLDER", help="the local cluster's data folder")
    operators.add_ansible_arguments(parser)


def perform(options: argparse.Namespace) -> None:
    forbid_real_writes()  # This comes first, as the operator may write while it is imported.
    logs.configure_logging("text", shown=logging.WARNING)
    logging.getLogger("pilothouse.cache").setLevel(logging.ERROR)  # A failing watch ends the plan.
    with redirect_stdout(sys.stderr):
        plan = _make_plan(options)
    print(plan_output.as_json(plan) if options.json else plan_output.as_text(plan), flush=True)
    if not plan.objects:
        print("error: No controller could be planned.", file=sys.stderr)
    status = 1 if plan.failures or not plan.objects else WOULD_CHANGE if plan.changes else 0
    limit_wait_for_threads(status)
    sys.exit(status)


def _make_plan(options: argparse.Namespace) -> Plan:
    check_cluster_options(options)
    cluster = _load_cluster(options)
    manager = operators.load_operators(options, lambda: cluster, Script())
    manager.registry.closed = True
    http_libraries.install()
    point_clients_at(NOWHERE)  # If a run starts a program such as kubectl, it must find no cluster.

    plan, plannable = Plan(cluster.server, with_diffs=options.diff), []
    native = {each.key: each for each in manager.registry.planned_controllers()}
    for name in _chosen(manager, options.controller):
        if reason := _why_skipped(native.get(name)):
            plan.skipped.append(Skipped(name, reason))
        else:
            plannable.append(native[name].registration)
    if plannable:
        uvloop.run(_run(manager, plannable, cluster, options, plan))
    return plan


def _load_cluster(options: argparse.Namespace) -> ClusterConfig:
    if not options.local_cluster:
        if options.data_dir:
            raise StartupError("--data-dir needs --local-cluster.")
        return ClusterConfig.load(options.kubeconfig, options.context)
    kubeconfig = local_folder(options).kubeconfig
    if not kubeconfig.exists():
        raise StartupError("There is no local cluster. Start one with `run --local-cluster`.")
    return ClusterConfig.load(kubeconfig)


def _chosen(manager: Manager, wanted: list[str]) -> list[str]:
    names = [each["key"] for each in manager.registry.describe()["controllers"]]
    for name in wanted:
        if name not in names:
            known = ", ".join(names) or "none"
            raise StartupError(f"The operator has no controller {name}. It has: {known}.")
    return [name for name in names if name in wanted or not wanted]


def _why_skipped(controller: PlannedController | None) -> str:
    if controller is None:
        return "kopf handlers cannot be planned."
    if controller.registration.runs_ansible:
        return "Playbooks cannot be planned."
    if controller.refusal:
        return f"It would not run. {controller.refusal}"
    if not controller.registration.plannable:
        return "It is not registered with plannable=True."
    return ""


async def _run(
    manager: Manager,
    controllers: list[ControllerRegistration],
    cluster: ClusterConfig,
    options: argparse.Namespace,
    plan: Plan,
) -> None:
    connection = Connection(cluster, options.namespace)
    names = [each.name for each in controllers]
    choose = partial(_operator_name, manager, names, connection, is_given=bool(options.name))
    async with AsyncExitStack() as stack:
        spawn(stack, plan_output.show_progress(plan))
        name = await Planner(manager.registry, controllers, connection, plan).run(choose)
    if plan.operators_seen and name not in plan.operators_seen and not options.name:
        raise StartupError(f"{_mismatch(plan.operators_seen, name)} {_SAY_WHICH}")


def _mismatch(seen: set[str], name: str) -> str:
    return f"The objects were written by the operator {listed(sorted(seen))}, and not by {name}."


def _operator_name(
    manager: Manager, controllers: list[str], connection: Connection, *, is_given: bool
) -> str:
    """Return the operator name that the plan's field manager is made from.

    Under the wrong field manager, a server-side apply would not remove any field.
    """
    seen = operators_seen(connection.cache, controllers)
    if manager.name in seen or not seen:
        return manager.name
    found = _mismatch(seen, manager.name)
    if is_given:
        print(f"{found} The plan is for {manager.name}, as --name says.")
        return manager.name
    if len(seen) > 1:
        raise StartupError(f"{found} {_SAY_WHICH}")
    (name,) = seen
    print(f"{found} The plan uses --name {name}.")
    return name
