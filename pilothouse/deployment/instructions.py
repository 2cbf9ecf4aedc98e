"""Writes the manifests' header comment, which says what to do before and after applying them."""

from pilothouse.deployment.installation import Installation, Layout
from pilothouse.deployment.network import network_note

_OPEN_ON_GKE = 10250  # GKE also opens 443, but only root may listen there.


def instructions(install: Installation, *, crds: bool) -> str:
    kubectl = f"kubectl --namespace {install.namespace}"
    needs = ["cert-manager"] * install.has_webhooks
    needs += ["the Prometheus operator"] * install.service_monitor
    own = "any CRD of the operator's that is not below" if crds else "the operator's CRDs"
    is_fleet = install.layout is Layout.FLEET
    lines = [
        f"Before applying this, install {' and '.join([own, *needs])}.",
        f"Then create its {'settings' if is_fleet else 'namespace'}:",
        "",
        f"  kubectl create namespace {install.namespace}",
        *(_settings(install, kubectl) if is_fleet else ()),
        "",
        f"Variables that the operator's own code reads go in the Secret {install.name}-env, "
        "if there are any.",
    ]
    if install.ingress_host:
        lines += [
            "",
            f"The Ingress needs a certificate for {install.ingress_host}:",
            "",
            f"  {kubectl} create secret tls {install.ingress_secret} --cert=... --key=...",
        ]
    if install.layout is not Layout.BARE:
        lines += _once_running(install, kubectl)
    lines += ["", *network_note(install)]
    if install.has_webhooks and install.webhook_port != _OPEN_ON_GKE:
        lines += [
            "",
            f"The control plane of a private GKE cluster cannot reach port {install.webhook_port}"
            " without a firewall rule.",
            f"For such a cluster, generate this with --webhook-port {_OPEN_ON_GKE}.",
        ]
    return "".join(f"# {line}".rstrip() + "\n" for line in lines)


def _settings(install: Installation, kubectl: str) -> list[str]:
    random = '"$(openssl rand -hex 32)"'
    values = {
        "DATABASE_URL": "postgres://...",
        "REDIS_URL": "redis://...",
        "SECRET_KEY": random,
        "ADMIN_TOKEN": random,
    }
    *continued, last = [
        f"  {kubectl} create secret generic {install.settings_secret}",
        *(f"    --from-literal=PILOTHOUSE_{name}={value}" for name, value in values.items()),
    ]
    return [*(f"{line} \\" for line in continued), last]


def _once_running(install: Installation, kubectl: str) -> list[str]:
    role = "web" if install.layout is Layout.FLEET else "manager"
    pilothouse = f"{kubectl} exec deploy/{install.name}-{role} -- pilothouse"
    lines = ["", "Once it runs, get a link that signs you in:", "", f"  {pilothouse} login-link"]
    if not install.ingress_host:
        lines += [
            f"  {kubectl} port-forward service/{install.web_service} 8000:80",
            "",
            "Behind a proxy of your own, set PILOTHOUSE_PUBLIC_URL in the Secret "
            f"{install.settings_secret}.",
        ]
    lines += [
        "",
        f"For notifications, set PILOTHOUSE_NOTIFY in the Secret {install.settings_secret}.",
    ]
    if install.service_monitor:
        lines += [
            "",
            "Prometheus needs a token to scrape the dashboard, which has the findings and pauses:",
            "",
            f"  {kubectl} create secret generic {install.prometheus_secret} \\",
            f'    --from-literal=token="$({pilothouse} token prometheus --create viewer)"',
        ]
    return lines
