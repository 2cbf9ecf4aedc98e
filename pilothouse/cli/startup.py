"""Loads and validates what `run` will start, before anything is started or downloaded."""

import argparse
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from pilothouse.cli import arguments, kopf_options, observing
from pilothouse.cli.conflicts import describe_conflicts
from pilothouse.cli.loader import is_watches_file
from pilothouse.cli.operators import load_operators
from pilothouse.cli.revision import revision_of, source_files
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.main_block import check_skipped_calls
from pilothouse.kopf.script import Script
from pilothouse.kopf.script_call import ScriptCall
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import read_documents
from pilothouse.local.data_folder import DataFolder
from pilothouse.registry.manager import Manager
from pilothouse.reports.text import counted
from pilothouse.runtime import Options
from pilothouse.runtime.revision import POD_VARIABLE
from pilothouse.runtime.setup import with_crds
from pilothouse.tracing.settings import wants_spans

WEBHOOK_ADDRESS = Address("127.0.0.1", 9443)
FREE_ADDRESS = Address("127.0.0.1", 0)
_NO_RELOAD = "--reload cannot restart an operator that starts kopf itself, so drop it."


class Sources(NamedTuple):
    """The options and the files that an operator was loaded from."""

    options: argparse.Namespace
    files: set[Path]


@dataclass(frozen=True)
class Operator:
    """A loaded operator, with everything that is needed to start its manager."""

    manager: Manager
    cluster: ClusterConfig | None  # This is None for a local cluster that has not started yet.
    options: partial[Options]  # Every option but `cluster` is filled in.
    addresses: dict[str, Address] = field(default_factory=dict)  # The address that each flag binds.
    sources: Sources | None = None  # This is set only with --reload.
    is_traced: bool = False

    def try_addresses(self) -> None:
        """Bind each address briefly, to report a port in use before anything slow starts."""
        with ExitStack() as listeners:
            for option, address in self.addresses.items():
                listeners.enter_context(address.listen(option))


def prepare_operator(options: argparse.Namespace, running: ClusterConfig | None = None) -> Operator:
    """Load the operators and check the options. On a reload, `running` is the current cluster."""
    _check_manager_options(options)
    modules = set(sys.modules)
    local = options.local_cluster
    # Loading a kopf operator changes KUBECONFIG, so a reload must not read that again.
    loader = cache(partial(ClusterConfig.load, options.kubeconfig, options.context))
    load_cluster = vars(options).setdefault("load_cluster", loader)
    find_cluster = partial(local_config, local_folder(options)) if local else load_cluster
    if local and options.as_script:  # A script may call the cluster before it starts kopf.
        find_cluster = partial(options.host.start_local_cluster, local_folder(options))
    script = options.script or Script()
    manager = load_operators(options, lambda: running or find_cluster(), script)
    call = script.call
    if call and options.reload:
        raise StartupError(_NO_RELOAD)
    scraped = observing.targets(options, manager.name)
    files = source_files(options.operators, call.modules if call else sys.modules.keys() - modules)
    namespaces = _namespaces(options, manager, files, call)
    if not manager.registry.kopf:
        kopf_options.refuse_for_other_operators(options)
    own = call.arguments if call else {}
    for_kopf = kopf_options.operator_arguments(options, own) if manager.registry.kopf else {}
    registry = manager.registry.describe()
    errors = [conflict for conflict in registry["conflicts"] if conflict["severity"] == "error"]
    if options.strict and errors:
        raise StartupError(
            f"--strict refuses to start with {counted(len(errors), 'error conflict')}.\n\n"
            + describe_conflicts(errors)
        )
    documents = read_documents(options.apply)
    if local:
        documents = with_crds(manager.registry, documents)
    cluster = None if local else load_cluster()

    webhook_listen = options.webhook_listen or (FREE_ADDRESS if local else WEBHOOK_ADDRESS)
    addresses = {"--webhook-listen": webhook_listen} if manager.registry.serves_webhooks else {}
    if options.metrics_listen:
        addresses["--metrics-listen"] = options.metrics_listen
    if liveness := for_kopf.get("liveness_endpoint"):
        addresses["--liveness"] = Address.from_url(liveness)
    return Operator(
        manager,
        cluster,
        partial(
            Options,
            cluster_name=options.cluster_name or "",
            revision=options.revision or revision_of(files),
            pod_name="" if options.revision else os.environ.get(POD_VARIABLE, ""),
            canary=options.canary,
            namespaces=tuple(dict.fromkeys(namespaces)),
            documents=tuple(documents),
            observed=tuple(dict.fromkeys(options.observe)),
            scraped=tuple(scraped),
            progress_deadline=options.progress_deadline,
            webhook_listen=webhook_listen,
            cert_dir=options.cert_dir,
            client_ca=options.client_ca,
            install_webhooks=local or bool(options.webhook_url),
            webhook_url=options.webhook_url,
            metrics_listen=options.metrics_listen,
            leader_elect=options.leader_elect,
            lease_namespace=options.lease_namespace,
            kopf_arguments=for_kopf,
            kopf_call=call,
        ),
        addresses,
        Sources(options, files) if options.reload else None,
        wants_spans(),
    )


def local_folder(options: argparse.Namespace) -> DataFolder:
    return DataFolder.chosen(options.data_dir) or DataFolder.named("local")


def local_config(folder: DataFolder) -> ClusterConfig:
    """Return the address and credentials that the local cluster will have once it starts."""
    from pilothouse.local.control_plane import ControlPlane  # This loads cryptography.

    folder.create()
    with folder.exclusive():
        return ClusterConfig.load(ControlPlane(folder.cluster).kubeconfig)


def _namespaces(
    options: argparse.Namespace, manager: Manager, files: set[Path], call: ScriptCall | None
) -> list[str]:
    """Return the namespaces to watch. An empty list means all."""
    for_kopf = None
    if manager.registry.kopf:
        for_kopf = kopf_options.namespaces(options, call.arguments if call else {})
        if not call:
            check_skipped_calls(files, has_namespaces=for_kopf is not None)
    if options.namespace or options.all_namespaces:
        return for_kopf or list(options.namespace)
    for_ansible = _watch_namespace(options)
    if for_kopf and for_ansible and set(for_kopf) != set(for_ansible):
        raise StartupError(
            "WATCH_NAMESPACE and kopf's variables name different namespaces, but operators that "
            "share a manager watch the same ones. Run them in separate processes."
        )
    return for_kopf or for_ansible


def _watch_namespace(options: argparse.Namespace) -> list[str]:
    """Read WATCH_NAMESPACE, which Operator SDK's Deployments set for Ansible operators."""
    if not any(map(is_watches_file, options.operators)):
        return []
    names = os.environ.get("WATCH_NAMESPACE", "").replace(",", " ").split()
    try:
        return [arguments.namespace(name) for name in names]
    except argparse.ArgumentTypeError as error:
        raise StartupError(f"WATCH_NAMESPACE: {error}.") from None


def check_cluster_options(options: argparse.Namespace) -> None:
    if options.local_cluster and (options.kubeconfig or options.context):
        raise StartupError(
            "--local-cluster brings its own cluster: drop --kubeconfig and --context."
        )
    if options.all_namespaces and options.namespace:
        raise StartupError("Give either --namespace or --all-namespaces, and not both.")


def _check_manager_options(options: argparse.Namespace) -> None:
    check_cluster_options(options)
    if options.reload and options.as_script:
        raise StartupError(_NO_RELOAD)
    if options.reload and not options.operators:
        raise StartupError("--reload needs an OPERATOR whose source it can watch.")
    if options.lease_namespace and not options.leader_elect:
        raise StartupError("--lease-namespace needs --leader-elect.")
    files = list(filter(None, [options.client_ca, *observing.files(options)]))
    if options.cert_dir:
        files += [options.cert_dir / "tls.crt", options.cert_dir / "tls.key"]
    for file in files:
        _check_readable(file)


def _check_readable(file: Path) -> None:
    try:
        file.open("rb").close()
    except OSError as error:
        raise StartupError(f"Cannot read {file}: {str(error.strerror).lower()}.") from None
