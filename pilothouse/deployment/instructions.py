"""Writes the manifests' header comment, which says what to do before and after applying them."""

from pilothouse.deployment.layout import Layout
from pilothouse.deployment.network import network_note
from pilothouse.deployment.workloads import Workloads

_OPEN_ON_GKE = 10250  # GKE also opens 443, but only root may listen there.


def instructions(
    workloads: Workloads, *, webhooks: bool, kopf_webhooks: bool, monitors: bool, crds: bool
) -> str:
    kubectl = f"kubectl --namespace {workloads.namespace}"
    needs = ["cert-manager"] * webhooks + ["the Prometheus operator"] * monitors
    own = "any CRD of the operator's that is not below" if crds else "the operator's CRDs"
    is_fleet = workloads.layout is Layout.FLEET
    lines = [
        f"Before applying this, install {' and '.join([own, *needs])}.",
        f"Then create its {'settings' if is_fleet else 'namespace'}:",
        "",
        f"  kubectl create namespace {workloads.namespace}",
        *(_settings(workloads, kubectl) if is_fleet else ()),
        "",
        f"Variables that the operator's own code reads go in the Secret {workloads.name}-env, "
        "if there are any.",
    ]
    if workloads.host:
        lines += [
            "",
            f"The Ingress needs a certificate for {workloads.host}:",
            "",
            f"  {kubectl} create secret tls {workloads.ingress_secret} --cert=... --key=...",
        ]
    if workloads.layout is not Layout.BARE:
        lines += _once_running(workloads, kubectl, monitors=monitors)
    lines += ["", *network_note(workloads, webhooks=webhooks, kopf_webhooks=kopf_webhooks)]
    if webhooks and workloads.webhook_port != _OPEN_ON_GKE:
        lines += [
            "",
            f"The control plane of a private GKE cluster cannot reach port {workloads.webhook_port}"
            " without a firewall rule.",
            f"For such a cluster, generate this with --webhook-port {_OPEN_ON_GKE}.",
        ]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _settings(workloads: Workloads, kubectl: str) -> list[str]:
    random = '"$(openssl rand -hex 32)"'
    values = {
        "DATABASE_URL": "postgres://...",
        "REDIS_URL": "redis://...",
        "SECRET_KEY": random,
        "ADMIN_TOKEN": random,
    }
    *continued, last = [
        f"  {kubectl} create secret generic {workloads.settings_secret}",
        *(f"    --from-literal=PILOTHOUSE_{name}={value}" for name, value in values.items()),
    ]
    return [*(f"{line} \\" for line in continued), last]


def _once_running(workloads: Workloads, kubectl: str, *, monitors: bool) -> list[str]:
    role = "web" if workloads.layout is Layout.FLEET else "manager"
    pilothouse = f"{kubectl} exec deploy/{workloads.name}-{role} -- pilothouse"
    lines = ["", "Once it runs, get a link that signs you in:", "", f"  {pilothouse} login-link"]
    if not workloads.host:
        lines += [
            f"  {kubectl} port-forward service/{workloads.web_service} 8000:80",
            "",
            "Behind a proxy of your own, set PILOTHOUSE_PUBLIC_URL in the Secret "
            f"{workloads.settings_secret}.",
        ]
    if monitors:
        lines += [
            "",
            "Prometheus needs a token to scrape the dashboard, which has the findings and pauses:",
            "",
            f"  {kubectl} create secret generic {workloads.prometheus_secret} \\",
            f'    --from-literal=token="$({pilothouse} token prometheus --create viewer)"',
        ]
    return lines
