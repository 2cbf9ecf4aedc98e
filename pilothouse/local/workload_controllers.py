"""Runs Kubernetes' Deployment and ReplicaSet controllers, as a Go operator for the demo."""

from pathlib import Path

from pilothouse.local.control_plane import HOST, free_port
from pilothouse.local.process import Supervised
from pilothouse.local.programs import program


class WorkloadControllers:
    """A second kube-controller-manager for the local cluster in `folder`, with metrics over TLS."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._port = folder, free_port()
        self.metrics_url = f"https://{HOST}:{self._port}/metrics"
        self.token_file, self.ca_file = folder / "token", folder / "serving.pem"

    def process(self) -> Supervised:
        argv: list[str | Path] = [
            program("kube-controller-manager"),
            "--kubeconfig=kubeconfig",
            "--controllers=deployment-controller,replicaset-controller",
            "--leader-elect=false",
            f"--bind-address={HOST}",
            f"--secure-port={self._port}",
            "--tls-cert-file=serving.pem",
            "--tls-private-key-file=serving.pem",
            "--authentication-kubeconfig=kubeconfig",
            "--authentication-skip-lookup",
            "--authorization-kubeconfig=kubeconfig",
            "--profiling=false",
        ]
        log = self._folder / "workload-controllers.log"
        return Supervised("workload-controllers", argv, log=log, cwd=self._folder, env={})
