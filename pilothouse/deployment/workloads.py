"""Generates an installation's Deployments, with their Services, volumes and disruption budget."""

from collections.abc import Sequence

from pilothouse.deployment.installation import PORTS, Installation
from pilothouse.deployment.layouts import Layout
from pilothouse.kube.kind import Kind, Object
from pilothouse.runtime.revision import POD_VARIABLE

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_SERVICE = Kind("v1", "Service")
_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
_CLAIM = Kind("v1", "PersistentVolumeClaim")

_CERT_DIR = "/etc/pilothouse/webhook"
_VOLUME_DIR = "/var/lib/pilothouse"
_VOLUME_GROUP = 65532
_REQUIRED = _DATABASE, _REDIS = "PILOTHOUSE_DATABASE_URL", "PILOTHOUSE_REDIS_URL"
_PUBLIC_URL = "PILOTHOUSE_PUBLIC_URL"
_OVERRIDES = "PILOTHOUSE_SETTINGS"
_MAX_SIZE = "PILOTHOUSE_MAX_SIZE"
_NOTIFY = "PILOTHOUSE_NOTIFY", "PILOTHOUSE_NOTIFY_SEVERITY"
_DASHBOARD = (
    _OVERRIDES,
    "PILOTHOUSE_RETENTION",
    "PILOTHOUSE_SECRET_KEY",
    "PILOTHOUSE_ADMIN_TOKEN",
    _PUBLIC_URL,
    "FORWARDED_ALLOW_IPS",
    *(f"PILOTHOUSE_OIDC_{name}" for name in ("ISSUER", "CLIENT_ID", "CLIENT_SECRET", "GROUPS")),
)
# The keys of the settings Secret that each pod reads. Only pods that serve pages get sign-in keys,
# and only the pod with the Celery worker gets the URLs to notify.
_SETTINGS = {
    (Layout.FLEET, "manager"): (_DATABASE, _REDIS, _OVERRIDES),
    (Layout.FLEET, "worker"): (
        _DATABASE,
        _REDIS,
        _OVERRIDES,
        "PILOTHOUSE_RETENTION",
        _MAX_SIZE,
        _PUBLIC_URL,
        *_NOTIFY,
    ),
    (Layout.FLEET, "web"): (_DATABASE, *_DASHBOARD),
    (Layout.MANAGER, "manager"): (_DATABASE, _REDIS, _OVERRIDES),
    (Layout.SINGLE, "manager"): (*_DASHBOARD, _MAX_SIZE, *_NOTIFY),
    (Layout.BARE, "manager"): (),
}


def manager_objects(install: Installation, arguments: Sequence[str]) -> list[Object]:
    """Return the manager's Deployment, its Services, and the other objects that it needs.

    The Deployment has the same name in every layout, so applying another layout replaces it.
    """
    is_one_pod = install.layout.is_one_pod
    listen = [f"--metrics-listen=:{PORTS['metrics']}"]
    if install.has_webhooks:
        listen += [f"--webhook-listen=:{install.webhook_port}", f"--cert-dir={_CERT_DIR}"]
    if is_one_pod:
        listen.append(f"--listen=:{PORTS['web']}")
    election = ["--leader-elect"] * install.elects
    deployment = _deployment(
        install, "manager", [*arguments, *election, *listen], replicas=1 + install.elects
    )
    if not install.elects:
        # Without a Lease, two overlapping pods would do and record everything twice.
        deployment["spec"]["strategy"] = {"type": "Recreate"}
    pod = deployment["spec"]["template"]["spec"]
    container = pod["containers"][0]
    pod |= {"serviceAccountName": install.name, "automountServiceAccountToken": True}
    if install.layout.has_dashboard:
        own_name = {"fieldRef": {"fieldPath": "metadata.name"}}
        container["env"].append({"name": POD_VARIABLE, "valueFrom": own_name})
    container["envFrom"] = [{"secretRef": {"name": f"{install.name}-env", "optional": True}}]
    alive = install.kopf.liveness_check() or _http("metrics", "/healthz")
    container |= _serving("metrics", alive, _http("metrics", "/readyz"))
    objects = [
        deployment,
        _service(install, install.metrics_service, "manager", "metrics", PORTS["metrics"]),
        *(_add_dashboard(install, pod) if is_one_pod else [_budget(install)]),
    ]
    if install.has_webhooks:
        container["ports"].append({"name": "webhook", "containerPort": install.webhook_port})
        if not is_one_pod:
            # The API server keeps calling until it learns that the pod has left the Service.
            container["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
        container["volumeMounts"].append({"name": "tls", "mountPath": _CERT_DIR, "readOnly": True})
        pod["volumes"].append({"name": "tls", "secret": {"secretName": install.webhook_service}})
        objects.append(_service(install, install.webhook_service, "manager", "webhook", 443))
    return objects


def dashboard_objects(install: Installation) -> list[Object]:
    """Return the Deployments of the web and worker roles, and the dashboard's Service."""
    web = _deployment(install, "web", [f"--listen=:{PORTS['web']}"], replicas=1)
    container = web["spec"]["template"]["spec"]["containers"][0]
    # Liveness checks only the port. /healthz fails when the database is down, and a restart
    # cannot fix that.
    container |= _serving("web", {"tcpSocket": {"port": "web"}}, _http("web", "/healthz"))
    worker = _deployment(install, "worker", [], replicas=1)
    return [web, _service(install, install.web_service, "web", "web", 80), worker]


def _add_dashboard(install: Installation, pod: Object) -> list[Object]:
    """Add the web port and a volume to the manager's pod. Return the Service and the claim."""
    claim, container = f"{install.name}-data", pod["containers"][0]
    container["ports"].append({"name": "web", "containerPort": PORTS["web"]})
    container["resources"]["requests"]["memory"] = "256Mi"
    container["volumeMounts"].append({"name": "data", "mountPath": _VOLUME_DIR})
    pod["volumes"].append({"name": "data", "persistentVolumeClaim": {"claimName": claim}})
    # A new volume belongs to root, so it needs an fsGroup. OnRootMismatch applies the group
    # only once, so secret files stay private.
    pod["securityContext"] |= {
        "fsGroup": _VOLUME_GROUP,
        "fsGroupChangePolicy": "OnRootMismatch",
    }
    # With a fixed hostname, a new pod can prove that a killed pod is dead. Pauses then do not
    # wait for the killed pod to confirm them.
    pod["hostname"] = install.name
    service = _service(install, install.web_service, "web", "web", 80)
    service["spec"]["selector"] = install.labels("manager")
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
    return [
        service,
        _CLAIM.new(claim, install.namespace, labels=install.labels("manager"), spec=spec),
    ]


def _budget(install: Installation) -> Object:
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": install.labels("manager")}}
    return _BUDGET.new(f"{install.name}-manager", install.namespace, spec=spec)


def _deployment(
    install: Installation, role: str, arguments: Sequence[str], *, replicas: int
) -> Object:
    words = [*arguments, *_role_arguments(install, role), f"--name={install.name}"]
    words += install.last_arguments if role == "manager" else ()
    data = f"{_VOLUME_DIR}/data" if install.layout.is_one_pod else "/tmp/pilothouse"
    container = {
        "name": role,
        "image": install.image,
        "command": ["pilothouse", "run"],
        # Kubernetes would expand $(NAME) in an argument.
        "args": [word.replace("$", "$$") for word in words],
        "env": [
            {"name": "PILOTHOUSE_DATA_DIR", "value": data},
            {"name": "HOME", "value": "/tmp"},  # OpenShift's random users have no home.
            *(_setting(install, name) for name in _SETTINGS[install.layout, role]),
        ],
        "resources": {"requests": {"cpu": "50m", "memory": "192Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # Runs get 30 s to finish, and the remaining records are sent after that.
        "terminationGracePeriodSeconds": 60,
        "securityContext": {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    labels = install.labels(role)
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    return _DEPLOYMENT.new(f"{install.name}-{role}", install.namespace, labels=labels, spec=spec)


def _role_arguments(install: Installation, role: str) -> list[str]:
    if not install.layout.has_dashboard:
        return ["--no-dashboard"]
    return [] if install.layout.is_one_pod else [f"--role={role}"]


def _setting(install: Installation, name: str) -> Object:
    if name == _PUBLIC_URL and install.public_url:
        return {"name": name, "value": install.public_url}
    key = {"name": install.settings_secret, "key": name, "optional": name not in _REQUIRED}
    return {"name": name, "valueFrom": {"secretKeyRef": key}}


def _service(install: Installation, name: str, role: str, port_name: str, port: int) -> Object:
    ports = [{"name": port_name, "port": port, "targetPort": port_name}]
    labels = install.labels(role)
    return _SERVICE.new(
        name, install.namespace, labels=labels, spec={"selector": labels, "ports": ports}
    )


def _http(port: str, path: str) -> Object:
    return {"httpGet": {"path": path, "port": port}}


def _serving(port: str, alive: Object, ready: Object) -> Object:
    def probe(check: Object, **options: int) -> Object:
        return {**check, "timeoutSeconds": 5, **options}

    return {
        "ports": [{"name": port, "containerPort": PORTS[port]}],
        "startupProbe": probe(alive, periodSeconds=2, failureThreshold=150),
        "livenessProbe": probe(alive, periodSeconds=20),
        "readinessProbe": probe(ready, periodSeconds=5),
    }
