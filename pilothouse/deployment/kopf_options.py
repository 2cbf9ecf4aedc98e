"""Holds the options of `pilothouse manifests` that only a kopf operator takes."""

from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Object


@dataclass(frozen=True)
class KopfOptions:
    peering: str | None = None  # The name of the peering object.
    priority: int | None = None
    liveness: str | None = None  # The URL at which kopf serves the results of its probe handlers.

    @property
    def peers(self) -> bool:
        return self.peering is not None or self.priority is not None

    def as_arguments(self) -> list[str]:
        """Return the options as arguments for `run`, with --standalone unless peering is wanted.

        Without --standalone, kopf watches peering objects on any cluster that has their CRD.
        """
        given = {"peering": self.peering, "priority": self.priority, "liveness": self.liveness}
        words = [f"--{name}={value}" for name, value in given.items() if value is not None]
        return words if self.peers else ["--standalone", *words]

    def liveness_check(self) -> Object | None:
        """Return the probe with which the kubelet calls the `liveness` URL, if there is one."""
        if self.liveness is None:
            return None
        path, port = urlsplit(self.liveness).path or "/", Address.from_url(self.liveness).port
        return {"httpGet": {"path": path, "port": port}}

    def check_liveness(self, taken_ports: Collection[int]) -> None:
        """Raise `StartupError` if the pod could not serve the URL to the kubelet."""
        if self.liveness is None:
            return
        address = Address.from_url(self.liveness)
        if not address.is_everywhere:
            raise StartupError(
                "The kubelet calls --liveness at the pod's own address, so its host must be "
                "0.0.0.0 or [::], as in http://0.0.0.0:8081/healthz."
            )
        if address.port < 1024 or address.port in taken_ports:
            raise StartupError(
                "The port of --liveness must be 1024 or above, since the pod is not root, and not "
                f"{' or '.join(map(str, sorted(taken_ports)))}, which Pilothouse uses. "
                "Choose another, such as 8081: the generated probes follow it."
            )
