"""Describes one installation of an operator, and generates its Deployments and Services."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pilothouse.deployment.kinds import KnownKinds
from pilothouse.deployment.kopf_options import KopfOptions
from pilothouse.deployment.layouts import Layout
from pilothouse.deployment.rbac import role_namespaces
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.crds import classes_of
from pilothouse.registry.kopf_handlers import ADMISSION
from pilothouse.registry.manager import Manager
from pilothouse.runtime.revision import POD_VARIABLE

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_SERVICE = Kind("v1", "Service")
_BUDGET = Kind("policy/v1", "PodDisruptionBudget")
_CLAIM = Kind("v1", "PersistentVolumeClaim")

_CERT_DIR = "/etc/pilothouse/webhook"
_VOLUME_DIR = "/var/lib/pilothouse"
_VOLUME_GROUP = 65532
WEBHOOK_PORT = 9443
_PORTS = {"web": 8000, "metrics": 8080}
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


@dataclass(frozen=True)
class Installation:
    """The options of `pilothouse manifests`, and the names of the objects that follow from them."""

    manager: Manager
    operators: Sequence[str]  # The OPERATOR arguments, as paths inside the image.
    image: str
    namespace: str
    watch_namespaces: Sequence[str] = ()  # Names and patterns.
    script_namespaces: Sequence[str] = ()  # The namespaces that the script passes to kopf.
    run_options: Sequence[str] = ()  # More options for the manager's `pilothouse run`.
    last_arguments: Sequence[str] = ()  # These follow all options, as a script's arguments must.
    observed: Sequence[KindPattern] = ()
    scraped: Sequence[str] = ()  # The names of the operators that --scrape shows.
    reads_metrics: bool = False
    layout: Layout = Layout.FLEET
    is_base: bool = False  # Whether the objects are written as a Kustomize base.
    shares_namespace: bool = False
    service_monitor: bool = False
    prometheus_rule: bool = False
    ingress_host: str | None = None
    webhook_port: int = WEBHOOK_PORT
    exempt_namespaces: Sequence[str] = ()
    namespaced_crds: Mapping[str, bool] = field(default_factory=dict)  # The key is the CRD's name.
    kopf: KopfOptions = field(default_factory=KopfOptions)

    def __post_init__(self) -> None:
        if not self.name[0].isalpha():
            raise StartupError(
                f"A Service's name starts with a letter, so {self.name} needs another --name."
            )
        if not re.fullmatch(r"[\w][\w./:@-]*", self.image, re.ASCII) or "://" in self.image:
            raise StartupError(
                f"--image must be like registry.example.com/widget:1.0, not {self.image!r}."
            )
        if not 1024 <= self.webhook_port <= 65535 or self.webhook_port in _PORTS.values():
            raise StartupError(
                "--webhook-port must be from 1024 to 65535, since the pod is not root, and not "
                f"{_PORTS['web']} or {_PORTS['metrics']}, which it already uses."
            )
        if self.kopf != KopfOptions() and not self.manager.registry.kopf:
            raise StartupError("--peering, --priority and --liveness need a kopf operator.")
        self.kopf.check_liveness(self.ports.values())

    @property
    def name(self) -> str:
        return self.manager.name

    @property
    def only_namespaces(self) -> Sequence[str]:
        """The namespaces that the roles and webhooks are limited to. Empty means no limit."""
        return role_namespaces(self.watch_namespaces)

    @property
    def creates_namespace(self) -> bool:
        """Whether the Namespace is generated too. A GitOps tool cannot create it with kubectl."""
        return self.is_base and not self.shares_namespace

    @property
    def known_kinds(self) -> KnownKinds:
        return KnownKinds(classes_of(self.manager.registry), self.namespaced_crds)

    @property
    def converted_kinds(self) -> dict[tuple[str, str], Kind]:
        """The hub version of each kind that has conversions, by the kind's group and name."""
        return {group_kind(each.hub): each.hub for each in self.manager.registry.conversions}

    @property
    def public_url(self) -> str | None:
        """The dashboard's address, if the options say what it is."""
        return f"https://{self.ingress_host}" if self.ingress_host else None

    @property
    def has_webhooks(self) -> bool:
        return self.manager.registry.serves_webhooks

    @property
    def has_kopf_webhooks(self) -> bool:
        kopf = self.manager.registry.kopf
        return kopf is not None and any(each.type in ADMISSION for each in kopf.handlers)

    @property
    def elects(self) -> bool:
        """Whether the managers elect a leader with a Lease.

        A manager that only observes does not, so it needs no right to write. Nor do managers with
        kopf's peering, where a standby would count as a peer and pause the leader.
        """
        return bool(self.operators) and not self.layout.is_one_pod and not self.kopf.peers

    @property
    def ports(self) -> dict[str, int]:
        return {**_PORTS, "webhook": self.webhook_port}

    @property
    def settings_secret(self) -> str:
        return f"{self.name}-settings"

    @property
    def prometheus_secret(self) -> str:
        return f"{self.name}-prometheus"

    @property
    def ingress_secret(self) -> str:
        return f"{self.name}-web-tls"

    @property
    def metrics_service(self) -> str:
        return f"{self.name}-metrics"

    @property
    def web_service(self) -> str:
        return f"{self.name}-web"

    @property
    def webhook_service(self) -> str:
        """The name of the webhook's Service, Certificate and Secret."""
        return f"{self.name}-webhook"

    def manager_objects(self, arguments: Sequence[str]) -> list[Object]:
        """Return the manager's Deployment, its Services, and the other objects that it needs.

        The Deployment has the same name in every layout, so applying another layout replaces it.
        """
        is_one_pod = self.layout.is_one_pod
        listen = [f"--metrics-listen=:{_PORTS['metrics']}"]
        if self.has_webhooks:
            listen += [f"--webhook-listen=:{self.webhook_port}", f"--cert-dir={_CERT_DIR}"]
        if is_one_pod:
            listen.append(f"--listen=:{_PORTS['web']}")
        election = ["--leader-elect"] * self.elects
        deployment = self._deployment(
            "manager", [*arguments, *election, *listen], replicas=1 + self.elects
        )
        if not self.elects:
            # Without a Lease, two overlapping pods would do and record everything twice.
            deployment["spec"]["strategy"] = {"type": "Recreate"}
        pod = deployment["spec"]["template"]["spec"]
        container = pod["containers"][0]
        pod |= {"serviceAccountName": self.name, "automountServiceAccountToken": True}
        if self.layout.has_dashboard:
            own_name = {"fieldRef": {"fieldPath": "metadata.name"}}
            container["env"].append({"name": POD_VARIABLE, "valueFrom": own_name})
        container["envFrom"] = [{"secretRef": {"name": f"{self.name}-env", "optional": True}}]
        alive = self.kopf.liveness_check() or _http("metrics", "/healthz")
        container |= _serving("metrics", alive, _http("metrics", "/readyz"))
        objects = [
            deployment,
            self._service(self.metrics_service, "manager", "metrics", _PORTS["metrics"]),
            *(self._add_dashboard(pod) if is_one_pod else [self._budget()]),
        ]
        if self.has_webhooks:
            container["ports"].append({"name": "webhook", "containerPort": self.webhook_port})
            if not is_one_pod:
                # The API server keeps calling until it learns that the pod has left the Service.
                container["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
            container["volumeMounts"].append(
                {"name": "tls", "mountPath": _CERT_DIR, "readOnly": True}
            )
            pod["volumes"].append({"name": "tls", "secret": {"secretName": self.webhook_service}})
            objects.append(self._service(self.webhook_service, "manager", "webhook", 443))
        return objects

    def dashboard_objects(self) -> list[Object]:
        """Return the Deployments of the web and worker roles, and the dashboard's Service."""
        web = self._deployment("web", [f"--listen=:{_PORTS['web']}"], replicas=1)
        container = web["spec"]["template"]["spec"]["containers"][0]
        # Liveness checks only the port. /healthz fails when the database is down, and a restart
        # cannot fix that.
        container |= _serving("web", {"tcpSocket": {"port": "web"}}, _http("web", "/healthz"))
        worker = self._deployment("worker", [], replicas=1)
        return [web, self._service(self.web_service, "web", "web", 80), worker]

    def labels(self, role: str) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": role}

    def _add_dashboard(self, pod: Object) -> list[Object]:
        """Add the web port and a volume to the manager's pod. Return the Service and the claim."""
        claim, container = f"{self.name}-data", pod["containers"][0]
        container["ports"].append({"name": "web", "containerPort": _PORTS["web"]})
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
        pod["hostname"] = self.name
        service = self._service(self.web_service, "web", "web", 80)
        service["spec"]["selector"] = self.labels("manager")
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "5Gi"}}}
        return [
            service,
            _CLAIM.new(claim, self.namespace, labels=self.labels("manager"), spec=spec),
        ]

    def _budget(self) -> Object:
        spec = {"maxUnavailable": 1, "selector": {"matchLabels": self.labels("manager")}}
        return _BUDGET.new(f"{self.name}-manager", self.namespace, spec=spec)

    def _deployment(self, role: str, arguments: Sequence[str], *, replicas: int) -> Object:
        words = [*arguments, *self._role_arguments(role), f"--name={self.name}"]
        words += self.last_arguments if role == "manager" else ()
        data = f"{_VOLUME_DIR}/data" if self.layout.is_one_pod else "/tmp/pilothouse"
        container = {
            "name": role,
            "image": self.image,
            "command": ["pilothouse", "run"],
            # Kubernetes would expand $(NAME) in an argument.
            "args": [word.replace("$", "$$") for word in words],
            "env": [
                {"name": "PILOTHOUSE_DATA_DIR", "value": data},
                {"name": "HOME", "value": "/tmp"},  # OpenShift's random users have no home.
                *map(self._setting, _SETTINGS[self.layout, role]),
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
        labels = self.labels(role)
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        return _DEPLOYMENT.new(f"{self.name}-{role}", self.namespace, labels=labels, spec=spec)

    def _role_arguments(self, role: str) -> list[str]:
        if not self.layout.has_dashboard:
            return ["--no-dashboard"]
        return [] if self.layout.is_one_pod else [f"--role={role}"]

    def _setting(self, name: str) -> Object:
        if name == _PUBLIC_URL and self.public_url:
            return {"name": name, "value": self.public_url}
        key = {"name": self.settings_secret, "key": name, "optional": name not in _REQUIRED}
        return {"name": name, "valueFrom": {"secretKeyRef": key}}

    def _service(self, name: str, role: str, port_name: str, port: int) -> Object:
        ports = [{"name": port_name, "port": port, "targetPort": port_name}]
        labels = self.labels(role)
        return _SERVICE.new(
            name, self.namespace, labels=labels, spec={"selector": labels, "ports": ports}
        )


def _http(port: str, path: str) -> Object:
    return {"httpGet": {"path": path, "port": port}}


def _serving(port: str, alive: Object, ready: Object) -> Object:
    def probe(check: Object, **options: int) -> Object:
        return {**check, "timeoutSeconds": 5, **options}

    return {
        "ports": [{"name": port, "containerPort": _PORTS[port]}],
        "startupProbe": probe(alive, periodSeconds=2, failureThreshold=150),
        "livenessProbe": probe(alive, periodSeconds=20),
        "readinessProbe": probe(ready, periodSeconds=5),
    }
