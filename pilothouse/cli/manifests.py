"""`pilothouse manifests` prints or writes the Kubernetes objects that deploy operators."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pilothouse.cli import arguments, kopf_options, observing, operators
from pilothouse.cli.deployed_script import with_script
from pilothouse.deployment.generated_folder import GeneratedFolder
from pilothouse.deployment.installation import WEBHOOK_PORT, Installation
from pilothouse.deployment.kopf_options import KopfOptions
from pilothouse.deployment.kustomize import write_base
from pilothouse.deployment.layouts import Layout
from pilothouse.deployment.render import render_manifests
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import DNS_LABEL
from pilothouse.reports.health import DEFAULT_PROGRESS_DEADLINE

HELP = (
    "Print the YAML that deploys operators, for `kubectl apply -f -`, or write it as a Kustomize "
    "base. It needs no cluster."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operators.add_operator_arguments(parser, required=False)
    parser.add_argument(
        "--image", required=True, help="the container image that has Pilothouse and the operators"
    )
    parser.add_argument(
        "--namespace",
        type=arguments.namespace,
        metavar="NAME",
        help="the namespace to deploy to (default: the operator's name, followed by -system)",
    )
    parser.add_argument(
        "--output",
        type=_folder,
        metavar="FOLDER",
        help="write a Kustomize base there, or update the one that is there, instead of printing",
    )
    parser.add_argument(
        "--shared-namespace",
        action="store_true",
        help="with --output, leave the Namespace out, because something else creates it",
    )
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument(
        "-A", "--all-namespaces", action="store_true", help="watch every namespace (the default)"
    )
    scope.add_argument(
        "--watch-namespace",
        action="append",
        default=[],
        type=arguments.namespace_pattern,
        metavar="NAME",
        help="watch, and grant access to, only this namespace; a pattern such as 'shop-*' needs "
        "access to all (repeatable; default: all)",
    )
    parser.add_argument(
        "--cluster-name",
        type=arguments.cluster_name,
        metavar="NAME",
        help="the cluster's name in the dashboard (default: from the uid of kube-system)",
    )
    parser.add_argument(
        "--layout",
        choices=[layout.value for layout in Layout],
        default=Layout.FLEET.value,
        help="fleet: a Deployment for each role, on your PostgreSQL and Redis; manager: managers "
        "that join the dashboard of a fleet; single: one pod and a volume; bare: no dashboard "
        "(default: %(default)s)",
    )
    parser.add_argument(
        "--service-monitor",
        action="store_true",
        help="add ServiceMonitors, for the Prometheus operator",
    )
    parser.add_argument(
        "--prometheus-rule",
        action="store_true",
        help="add a PrometheusRule with the alerts, and the ServiceMonitors that it needs",
    )
    parser.add_argument(
        "--ingress", metavar="HOST", help="add an Ingress that serves the dashboard at https://HOST"
    )
    parser.add_argument(
        "--webhook-port",
        type=int,
        default=WEBHOOK_PORT,
        metavar="PORT",
        help="the pods' webhook port; use 10250 for a private GKE cluster (default: %(default)s)",
    )
    parser.add_argument(
        "--exempt-namespace",
        action="append",
        default=[],
        type=arguments.namespace,
        metavar="NAME",
        help="a namespace that the operator needs in order to start; webhooks for "
        "built-in kinds skip it (repeatable)",
    )
    parser.add_argument(
        "--crd-scope",
        action="append",
        default=[],
        type=_crd_scope,
        metavar="PLURAL.GROUP=SCOPE",
        help="whether a custom kind is Namespaced or Cluster, as its CRD says (repeatable)",
    )
    arguments.add_progress_deadline_argument(parser)
    arguments.add_canary_argument(parser)
    observing.add_arguments(parser)
    operators.add_ansible_arguments(parser)
    _add_kopf_arguments(parser)


def _add_kopf_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("with a kopf operator").add_argument
    add("--standalone", action="store_true", help="ignore kopf's peering objects (the default)")
    add(
        "-P",
        "--peering",
        type=_peering_name,
        metavar="NAME",
        help="use this peering object, with one manager and no Lease",
    )
    add("-p", "--priority", type=int, metavar="N", help="use peering, with this priority")
    add(
        "-L",
        "--liveness",
        type=kopf_options.liveness_url,
        metavar="URL",
        help="serve the probe handlers here, such as http://0.0.0.0:8081/healthz, and make that "
        "the pod's liveness probe",
    )


def perform(options: argparse.Namespace) -> None:
    if not (options.operators or options.observe or options.scrape):
        print("error: Name an OPERATOR, or something to --observe or --scrape.", file=sys.stderr)
        sys.exit(2)
    if options.shared_namespace and not options.output:
        raise StartupError("--shared-namespace needs --output, as no Namespace is ever printed.")
    layout = Layout(options.layout)
    if options.scrape and not layout.has_dashboard:
        raise StartupError(f"--layout {layout} has no dashboard to show what --scrape reads.")
    if options.canary and not layout.has_dashboard:
        raise StartupError(f"--layout {layout} has no dashboard to keep the count of --canary.")
    kopf = KopfOptions(options.peering, options.priority, options.liveness)
    if options.standalone and kopf.peers:
        raise StartupError("Give either --standalone or --peering and --priority, not both.")
    manager = operators.load_offline(options)
    scraped = observing.targets(options, manager.name)
    install = Installation(
        manager,
        operators=options.operators,
        image=options.image,
        namespace=options.namespace or f"{manager.name[:56].rstrip('-')}-system",
        watch_namespaces=list(dict.fromkeys(options.watch_namespace)),
        run_options=[
            *operators.ansible_arguments(options),
            *observing.as_arguments(options),
            *_manager_arguments(options),
        ],
        observed=options.observe,
        scraped=[each.name for each in scraped],
        reads_metrics=any(each.account for each in scraped),
        layout=layout,
        is_base=options.output is not None,
        shares_namespace=options.shared_namespace,
        service_monitor=options.service_monitor or options.prometheus_rule,
        prometheus_rule=options.prometheus_rule,
        ingress_host=options.ingress,
        webhook_port=options.webhook_port,
        exempt_namespaces=options.exempt_namespace,
        namespaced_crds=dict(options.crd_scope),
        kopf=kopf,
    )
    install = with_script(install, options)
    if options.output:
        write_base(install, GeneratedFolder(options.output))
        print(f"Wrote {options.output}. Its kustomization.yaml says how to apply it.")
    else:
        sys.stdout.write(render_manifests(install))


def _manager_arguments(options: argparse.Namespace) -> Iterator[str]:
    """Yield the manager's options that differ from the defaults, as arguments for `run`."""
    if options.cluster_name:
        yield f"--cluster-name={options.cluster_name}"
    if options.canary:
        yield f"--canary={options.canary}"
    if options.progress_deadline != DEFAULT_PROGRESS_DEADLINE:
        # A Go duration cannot have an exponent.
        length = f"{options.progress_deadline:f}".rstrip("0").removesuffix(".")
        yield f"--progress-deadline={length}s"


def _folder(text: str) -> Path:
    if text in ("", "-"):
        raise argparse.ArgumentTypeError("name a folder, or leave the option out to print")
    return Path(text).absolute()  # An operator may change the working directory as it loads.


def _peering_name(text: str) -> str:
    if not all(map(DNS_LABEL.fullmatch, text.split("."))):
        raise argparse.ArgumentTypeError(f"{text!r} is not the name of a Kubernetes object")
    return text


def _crd_scope(text: str) -> tuple[str, bool]:
    """Parse a --crd-scope argument into the CRD's name and whether its kind is namespaced."""
    if not (found := re.fullmatch(r"([-a-z0-9]+\.[-a-z0-9.]+)=(Namespaced|Cluster)", text)):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not like issuers.cert-manager.io=Namespaced or "
            "clusterissuers.cert-manager.io=Cluster"
        )
    return found[1], found[2] == "Namespaced"
