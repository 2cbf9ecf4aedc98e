"""`pilothouse demo`, which runs the examples on a local cluster with no setup."""

import argparse
import logging
import os
from functools import partial
from pathlib import Path

from dashboard.demo.traffic import traffic
from dashboard.hosting.host import start
from dashboard.hosting.plan import RunPlan
from pilothouse.ansible.installed import missing
from pilothouse.cli import arguments, logs
from pilothouse.cli.host import Host
from pilothouse.cli.loader import load_manager
from pilothouse.cli.revision import revision_of, source_files
from pilothouse.cli.startup import FREE_ADDRESS, Operator, local_config
from pilothouse.inputs.address import Address
from pilothouse.kopf import installed as kopf
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import Document, read_documents
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.workload_controllers import WorkloadControllers
from pilothouse.observe.targets import ScrapeTarget
from pilothouse.runtime import Options
from pilothouse.runtime.setup import with_crds

# The wheel has the examples inside this package, and a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[1]
EXAMPLES = (_PACKAGE if (_PACKAGE / "examples").is_dir() else _PACKAGE.parent) / "examples"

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
    # The demo's history must never be written to a real database or a real data folder.
    for name in ("PILOTHOUSE_DATABASE_URL", "PILOTHOUSE_REDIS_URL"):
        os.environ.pop(name, None)
    folder = DataFolder(data_dir) if data_dir else DataFolder.named("demo")

    operators, notes = _find_examples()
    notes.append("the controllers named broken-* are broken on purpose, to show findings")
    notes.append("the operator sites gets a bad deploy, which its canary stops")
    host.rows += [("Note", note) for note in notes]
    files, samples = [str(path) for path in operators], _read_beside(operators, "samples.yaml")
    manager = load_manager(files, name="demo", cluster=partial(local_config, folder))
    workloads = WorkloadControllers(folder.cluster)
    metrics = workloads.metrics_url, workloads.token_file, workloads.ca_file
    options = partial(
        Options,
        revision=revision_of(source_files(files, set())),
        documents=with_crds(manager.registry, _read_beside(operators, "crd.yaml") + samples),
        observed=[KindPattern("deployments", "apps"), KindPattern("replicasets", "apps")],
        scraped=[ScrapeTarget("kube-controller-manager", *metrics)],
        webhook_listen=FREE_ADDRESS,
        install_webhooks=True,
    )
    start(host, RunPlan(folder, listen, Operator(manager, cluster=None, options=options)))

    cluster = ClusterConfig.load(folder.kubeconfig)
    host.stack.enter_context(traffic(cluster, [each.obj for each in samples]))
    controllers = workloads.process()
    host.stack.callback(controllers.stop, grace=0)
    controllers.start()

    from dashboard.demo.bad_deploy import bad_deploy  # This import needs Django to be set up.

    host.stack.enter_context(bad_deploy(EXAMPLES / "sites", cluster, folder))


def _find_examples() -> tuple[list[Path], list[str]]:
    """Return the examples that can run here, and a note for each one that cannot."""
    operators, notes = sorted(EXAMPLES.glob("*/main.py")), []
    for handlers in sorted(EXAMPLES.glob("*/handlers.py")):
        if needed := kopf.missing():
            notes.append(f"{handlers.parent.name} is left out: it needs {needed}")
        else:
            operators.append(handlers)
    for watches in sorted(EXAMPLES.glob("*/watches.yaml")):
        if needs := missing(watches):
            notes.append(f"{watches.parent.name} is left out: it needs {' and '.join(needs)}")
        else:
            operators.append(watches)
    return operators, notes


def _read_beside(operators: list[Path], name: str) -> list[Document]:
    return read_documents(filter(Path.exists, (each.with_name(name) for each in operators)))
