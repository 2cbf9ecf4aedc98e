"""Describes one installation of an operator: its options, and the names of its objects."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pilothouse.deployment.kinds import KnownKinds
from pilothouse.deployment.kopf_options import KopfOptions
from pilothouse.deployment.layouts import Layout
from pilothouse.deployment.rbac import role_namespaces
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, group_kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.crds import classes_of
from pilothouse.registry.kopf_handlers import ADMISSION
from pilothouse.registry.manager import Manager

WEBHOOK_PORT = 9443
PORTS = {"web": 8000, "metrics": 8080}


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
        if not 1024 <= self.webhook_port <= 65535 or self.webhook_port in PORTS.values():
            raise StartupError(
                "--webhook-port must be from 1024 to 65535, since the pod is not root, and not "
                f"{PORTS['web']} or {PORTS['metrics']}, which it already uses."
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
        return {**PORTS, "webhook": self.webhook_port}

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

    def labels(self, role: str) -> dict[str, str]:
        return {"app.kubernetes.io/name": self.name, "app.kubernetes.io/component": role}
