"""Writes the manifests' header comment, which says what to do before and after applying them."""

from pilothouse.deployment.installation import Installation
from pilothouse.deployment.network import network_note
from pilothouse.registry.crds import crds_of

_OPEN_ON_GKE = 10250  # GKE also opens 443, but only root may listen there.


def instructions(install: Installation) -> str:
    kubectl = f"kubectl --namespace {install.namespace}"
    lines = [
        _prerequisites(install),
        *(_base_steps(install, kubectl) if install.is_base else _printed_steps(install, kubectl)),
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


def _prerequisites(install: Installation) -> str:
    needs = ["cert-manager"] * install.has_webhooks
    needs += ["the Prometheus operator"] * install.service_monitor
    if crds_of(install.manager.registry):
        needs.append("any CRD that the operator needs and these manifests lack")
    else:
        needs.append("the operator's CRDs")
    return f"Before applying this, install {' and '.join(needs)}."


def _printed_steps(install: Installation, kubectl: str) -> list[str]:
    create = f"  kubectl create namespace {install.namespace}"
    if install.layout.needs_database:
        return ["Then create its settings:", "", create, *_settings(install, kubectl)]
    return ["Then create its namespace:", "", create]


def _base_steps(install: Installation, kubectl: str) -> list[str]:
    lines = ["Then point Flux or Argo CD at this folder, or run this in it:", ""]
    lines += ["  kubectl apply -k .", ""]
    if install.creates_namespace:
        lines += [
            f"That creates the namespace {install.namespace}, and `kubectl delete -k` deletes all "
            "that is in it.",
            "If anything else uses that namespace, generate this with --shared-namespace.",
        ]
    else:
        lines.append(f"The namespace {install.namespace} is not created here, so it must exist.")
    if install.layout.needs_database:
        lines += ["", "The pods wait for their settings, which are not in this folder:", ""]
        lines += _settings(install, kubectl)
    return [
        *lines,
        "",
        "To deploy another release, change `images` below. Generating again sets it to --image.",
        "Make all other changes in an overlay. To change the namespace or the names, generate this",
        "with --namespace or --name, because Kustomize does not find every place that holds them.",
    ]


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
