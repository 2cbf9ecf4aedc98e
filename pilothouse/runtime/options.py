"""How a manager is run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pilothouse.cache.reflector import WatchTimings
from pilothouse.diagnosis.clock import Clock
from pilothouse.inputs.address import Address
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.documents import Document
from pilothouse.kube.spelling import Spelling
from pilothouse.observe.targets import ScrapeTarget
from pilothouse.runtime.election import LeaseTimings


@dataclass(frozen=True, kw_only=True)
class Options:
    cluster: ClusterConfig
    cluster_name: str = ""  # by default, from the name of the kubeconfig's context
    revision: str = ""  # of the operator's code; a new one is a deploy
    namespaces: Sequence[str] = ()  # none: all
    documents: Sequence[Document] = ()  # applied before the controllers start
    # Applies the documents and installs the webhooks, if `cluster`'s user may not.
    admin: ClusterConfig | None = None

    observed: Sequence[Spelling] = ()
    scraped: Sequence[ScrapeTarget] = ()

    webhook_listen: Address = field(default=Address("127.0.0.1", 9443))
    cert_dir: Path | None = None  # without it, a self-signed certificate
    client_ca: Path | None = None
    install_webhooks: bool = False
    webhook_url: str | None = None  # where the configurations point; by default, `webhook_listen`

    metrics_listen: Address | None = None
    leader_elect: bool = False
    lease_namespace: str | None = None  # by default, that of the pod or the kubeconfig's context
    await_pauses: bool = False  # hold the controllers until `set_pauses` is first called

    clock: Clock = field(default_factory=Clock)  # The clock that the detectors read.
    watch_timings: WatchTimings = field(default_factory=WatchTimings)
    lease_timings: LeaseTimings = field(default_factory=LeaseTimings)

    @property
    def thresholds(self) -> Clock:
        return self.clock
