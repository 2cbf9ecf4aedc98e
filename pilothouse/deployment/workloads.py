"""A Deployment for each role, and the Services in front of them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pilothouse.kube.kind import Kind, Object

_DEPLOYMENT = Kind("apps/v1", "Deployment")
_SERVICE = Kind("v1", "Service")
_BUDGET = Kind("policy/v1", "PodDisruptionBudget")

_CERT_DIR = "/etc/pilothouse/webhook"
_PORTS = {"web": 8000, "metrics": 8080, "webhook": 9443}
_REQUIRED = _DATABASE, _REDIS = "PILOTHOUSE_DATABASE_URL", "PILOTHOUSE_REDIS_URL"
# The keys of the settings Secret that each role reads. Only the web role can sign anyone in.
_SETTINGS = {
    "manager": (_DATABASE, _REDIS),
    "worker": (_DATABASE, _REDIS, "PILOTHOUSE_RETENTION"),
    "web": (
        _DATABASE,
        "PILOTHOUSE_RETENTION",
        "PILOTHOUSE_SECRET_KEY",
        "PILOTHOUSE_ADMIN_TOKEN",
        "PILOTHOUSE_PUBLIC_URL",
        "FORWARDED_ALLOW_IPS",
    ),
}


@dataclass(frozen=True)
class Workloads:
    name: str
    namespace: str
    image: str

    @property
    def settings_secret(self) -> str:
        return f"{self.name}-settings"

    @property
    def webhook_service(self) -> str:
        """Also the name of the certificate, and of its Secret."""
        return f"{self.name}-webhook"

    def manager(self, arguments: Sequence[str], *, webhooks: bool, elects: bool) -> list[Object]:
        listen = [f"--metrics-listen=:{_PORTS['metrics']}"]
        if webhooks:
            listen += [f"--webhook-listen=:{_PORTS['webhook']}", f"--cert-dir={_CERT_DIR}"]
        election = ["--leader-elect"] * elects
        deployment = self._deployment(
            "manager", [*arguments, *election, *listen], replicas=1 + elects
        )
        if not elects:
            deployment["spec"]["strategy"] = {
                "type": "Recreate"
            }  # two would record everything twice
        pod = deployment["spec"]["template"]["spec"]
        container = pod["containers"][0]
        pod |= {"serviceAccountName": self.name, "automountServiceAccountToken": True}
        container["envFrom"] = [{"secretRef": {"name": f"{self.name}-env", "optional": True}}]
        container |= _serving("metrics", _http("metrics", "/healthz"), _http("metrics", "/readyz"))
        selector = {"matchLabels": self._labels("manager")}
        objects = [
            deployment,
            self._service(f"{self.name}-metrics", "manager", "metrics", _PORTS["metrics"]),
            _BUDGET.new(
                f"{self.name}-manager",
                self.namespace,
                spec={"maxUnavailable": 1, "selector": selector},
            ),
        ]
        if webhooks:
            container["ports"].append({"name": "webhook", "containerPort": _PORTS["webhook"]})
            # The API server goes on calling until it learns that the pod has left the Service.
            container["lifecycle"] = {"preStop": {"sleep": {"seconds": 5}}}
            container["volumeMounts"].append(
                {"name": "tls", "mountPath": _CERT_DIR, "readOnly": True}
            )
            pod["volumes"].append({"name": "tls", "secret": {"secretName": self.webhook_service}})
            objects.append(self._service(self.webhook_service, "manager", "webhook", 443))
        return objects

    def web(self) -> list[Object]:
        deployment = self._deployment("web", [f"--listen=:{_PORTS['web']}"], replicas=1)
        container = deployment["spec"]["template"]["spec"]["containers"][0]
        # Its /healthz fails while the database is down, which a restart would not mend.
        container |= _serving("web", {"tcpSocket": {"port": "web"}}, _http("web", "/healthz"))
        return [deployment, self._service(f"{self.name}-web", "web", "web", 80)]

    def worker(self) -> list[Object]:
        return [self._deployment("worker", [], replicas=1)]

    def _labels(self, role: str) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": role}

    def _deployment(self, role: str, arguments: Sequence[str], *, replicas: int) -> Object:
        container = {
            "name": role,
            "image": self.image,
            "command": ["pilothouse", "run"],
            # Kubernetes would expand $(NAME) in an argument.
            "args": [
                a.replace("$", "$$") for a in (*arguments, f"--role={role}", f"--name={self.name}")
            ],
            "env": [
                {"name": "PILOTHOUSE_DATA_DIR", "value": "/tmp/pilothouse"},
                {"name": "HOME", "value": "/tmp"},  # a user that OpenShift picks has none
                *map(self._setting, _SETTINGS[role]),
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
            "terminationGracePeriodSeconds": 60,  # runs get 30 s to finish, then records are sent
            "securityContext": {
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [container],
            "volumes": [{"name": "tmp", "emptyDir": {}}],
        }
        labels = self._labels(role)
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        }
        return _DEPLOYMENT.new(f"{self.name}-{role}", self.namespace, labels=labels, spec=spec)

    def _setting(self, name: str) -> Object:
        key = {"name": self.settings_secret, "key": name, "optional": name not in _REQUIRED}
        return {"name": name, "valueFrom": {"secretKeyRef": key}}

    def _service(self, name: str, role: str, port_name: str, port: int) -> Object:
        ports = [{"name": port_name, "port": port, "targetPort": port_name}]
        labels = self._labels(role)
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
