"""The options with which a manager is run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pilothouse.cache.reflector import WatchTimings
from pilothouse.diagnosis.clock import Clock
from pilothouse.inputs.address import Address
from pilothouse.kopf.script_call import ScriptCall
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import Document
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.observe.targets import ScrapeTarget
from pilothouse.reports.health import DEFAULT_PROGRESS_DEADLINE
from pilothouse.runtime.election import LeaseTimings


@dataclass(frozen=True, kw_only=True)
class Options:
    cluster: ClusterConfig
    cluster_name: str = ""  # By default it comes from the name of the kubeconfig's context.
    revision: str = ""  # The version of the operator's code. A new one counts as a deploy.
    pod_name: str = ""  # If it is set, the tag of this Pod's image replaces `revision`.
    namespaces: Sequence[str] = ()  # Names and patterns. If it is empty, all are watched.
    documents: Sequence[Document] = ()  # They are applied before the controllers start.
    # The user that applies the documents and installs the webhooks, if `cluster`'s user may not.
    admin: ClusterConfig | None = None

    observed: Sequence[KindPattern] = ()
    scraped: Sequence[ScrapeTarget] = ()
    # The seconds without progress after which an object is degraded. A controller may set its own.
    progress_deadline: float = DEFAULT_PROGRESS_DEADLINE

    webhook_listen: Address = field(default=Address("127.0.0.1", 9443))
    cert_dir: Path | None = None  # Without it, a self-signed certificate is made.
    client_ca: Path | None = None
    install_webhooks: bool = False
    webhook_url: str | None = None  # What the API server calls. By default, `webhook_listen`.

    metrics_listen: Address | None = None
    leader_elect: bool = False
    lease_namespace: str | None = None  # By default, that of the pod or the kubeconfig's context.
    await_pauses: bool = False  # If true, no run starts until `set_pauses` is first called.
    # How many objects' children a new revision may change unasked. It needs a dashboard.
    canary: int | None = None

    # More arguments for `kopf.operator`, such as `standalone` and `liveness_endpoint`.
    kopf_arguments: Mapping[str, Any] = field(default_factory=dict)
    kopf_call: ScriptCall | None = None  # The operator's own call, if it starts kopf itself.

    clock: Clock = field(default_factory=Clock)  # The clock that the detectors read.
    watch_timings: WatchTimings = field(default_factory=WatchTimings)
    lease_timings: LeaseTimings = field(default_factory=LeaseTimings)
