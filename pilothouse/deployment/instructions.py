"""Writes the manifests' header comment, which says what to do before and after applying them."""

from pilothouse.deployment.installation import Installation
from pilothouse.deployment.network import network_note

_OPEN_ON_GKE = 10250  # GKE also opens 443, but only root may listen there.


def instructions(install: Installation, *, crds: bool) -> str:
    kubectl = f"kubectl --namespace {install.namespace}"
    needs = ["cert-manager"] * install.has_webhooks
    needs += ["the Prometheus operator"] * install.service_monitor
    own = "any CRD of the operator's that is not below" if crds else "the operator's CRDs"
    needs_settings = install.layout.needs_database
    lines = [
        f"Before applying this, install {' and '.join([own, *needs])}.",
        f"Then create its {'settings' if needs_settings else 'namespace'}:",
        "",
        f"  kubectl create namespace {install.namespace}",
        *(_settings(install, kubectl) if needs_settings else ()),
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
    if install.layout.serves_dashboard:
        lines += _once_running(install, kubectl)
    if install.layout.joins_dashboard:
        lines += _joining(install)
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
    values = {"DATABASE_URL": "postgres://...", "REDIS_URL": "redis://..."}
    if install.layout.serves_dashboard:
        random = '"$(openssl rand -hex 32)"'
        values |= {"SECRET_KEY": random, "ADMIN_TOKEN": random}
    *continued, last = [
        f"  {kubectl} create secret generic {install.settings_secret}",
        *(f"    --from-literal=PILOTHOUSE_{name}={value}" for name, value in values.items()),
    ]
    return [*(f"{line} \\" for line in continued), last]


def _joining(install: Installation) -> list[str]:
    lines = [
        "",
        "These managers join the dashboard of a `fleet` installation. Give them the two URLs that",
        f"it has, with host names that can be reached from the namespace {install.namespace}.",
        "Their release of Pilothouse must not be newer than the dashboard's. A newer manager",
        "migrates the database, and the dashboard then stops until it is upgraded too.",
    ]
    if install.prometheus_rule:
        lines += [
            "",
            "The alerts read the dashboard's metrics, so generate that installation with",
            "--prometheus-rule too.",
        ]
    return lines


def _once_running(install: Installation, kubectl: str) -> list[str]:
    role = "web" if install.layout.has_dashboard_pods else "manager"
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
