"""A real Kubernetes control plane on loopback. No kubelet runs, so Pods never start."""

import base64
import http.client
import random
import secrets
import socket
import ssl
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import yaml

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.config import kubeconfig_of
from pilothouse.local.files import make_private_folder, read_or_create, write_private
from pilothouse.local.process import Service, Supervised
from pilothouse.local.programs import program
from pilothouse.webhook.issuing import issue, new_authority, self_signed

HOST = "127.0.0.1"
# These ports are below the ephemeral range, so no outgoing connection takes one in a restart.
PORTS = range(20000, 30000)

# Unix sockets in the private folder keep other users out of etcd. etcd requires their names to look
# like HOST:PORT. The paths are relative, so they stay short however deep the folder is.
ETCD_CLIENTS = "unix://etcd.sock:0"
ETCD_PEERS = "unix://etcd-peers.sock:0"

CONTROLLERS = (
    "garbage-collector-controller",
    "namespace-controller",
    "clusterrole-aggregation-controller",
)


class ControlPlane(Service):
    """Runs etcd, kube-apiserver with RBAC, and the controllers in `CONTROLLERS`.

    Objects and credentials are kept in `folder` across restarts. The port is reused if it is still
    free. `durable` makes etcd sync each write, so that objects also survive a power cut.
    """

    def __init__(self, folder: Path, *, durable: bool = False) -> None:
        self.folder = folder = folder.absolute()
        self.kubeconfig = folder / "kubeconfig"
        make_private_folder(folder)
        self._port = _choose_port(folder / "port")
        self.url = f"https://{HOST}:{self._port}"
        self.token = read_or_create(folder / "token", lambda: secrets.token_hex(24))
        # The API server's own self-signed certificate would expire within a year.
        serving = read_or_create(folder / "serving.pem", _new_certificate_and_key)
        self._certificate = "".join(serving.partition(f"{ssl.PEM_FOOTER}\n")[:2])
        self._tls = ssl.create_default_context(cadata=self._certificate)
        read_or_create(folder / "service-accounts.pem", _new_certificate_and_key)
        self._authority = read_or_create(
            folder / "clients.pem", lambda: new_authority("pilothouse-clients").as_text()
        )
        write_private(folder / "tokens.csv", f"{self.token},admin,admin,system:masters\n")
        write_private(self.kubeconfig, self._kubeconfig_text())

        self._etcd_socket = folder / ETCD_CLIENTS.removeprefix("unix://")
        self.etcd = self._supervised(
            "etcd",
            "--data-dir=etcd",
            "--logger=zap",
            "--log-level=warn",
            f"--unsafe-no-fsync={str(not durable).lower()}",
            # A single etcd member waits for one election timeout before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
            f"--listen-client-urls={ETCD_CLIENTS}",
            f"--advertise-client-urls={ETCD_CLIENTS}",
            f"--listen-peer-urls={ETCD_PEERS}",
            f"--initial-advertise-peer-urls={ETCD_PEERS}",
            f"--initial-cluster=default={ETCD_PEERS}",
            # A killed etcd leaves its socket behind, and the next one refuses to replace it.
            prepare=lambda: self._etcd_socket.unlink(missing_ok=True),
        )
        self.api_server = self._supervised(
            "kube-apiserver",
            f"--etcd-servers={ETCD_CLIENTS}",
            f"--bind-address={HOST}",
            f"--secure-port={self._port}",
            f"--advertise-address={HOST}",
            "--endpoint-reconciler-type=none",  # The default refuses a loopback address.
            "--tls-cert-file=serving.pem",
            "--tls-private-key-file=serving.pem",
            "--client-ca-file=clients.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=service-accounts.pem",
            "--service-account-signing-key-file=service-accounts.pem",
            "--service-cluster-ip-range=10.96.0.0/16",
            # This plugin requires a default ServiceAccount for every Pod, and no controller here
            # creates one.
            "--disable-admission-plugins=ServiceAccount",
            "--profiling=false",
        )
        self.controller_manager = self._supervised(
            "kube-controller-manager",
            "--kubeconfig=kubeconfig",
            f"--controllers={','.join(CONTROLLERS)}",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            "--leader-elect=false",
            "--secure-port=0",
        )

    def launch(self) -> None:
        self.etcd.start()
        # An API server that finds no etcd backs off for seconds.
        self.etcd.wait_until(self._etcd_socket.exists)
        self.api_server.start()

    def wait_ready(self) -> None:
        self.api_server.wait_until(self._is_ready, needs=self.etcd)
        self.controller_manager.start()

    def stop(self) -> None:
        self.controller_manager.stop(grace=0)
        self.stop_api_server()
        self.etcd.stop()

    def stop_api_server(self) -> None:
        # The API server holds no state, and a graceful exit would wait a minute for open watches.
        self.api_server.stop(grace=0)

    def start_api_server(self) -> None:
        """Start the API server again at the same address, and wait until it is ready."""
        self.api_server.start()
        self.api_server.wait_until(self._is_ready)

    def client_certificate(self, user: str) -> tuple[bytes, bytes]:
        """Return a PEM certificate and key for `user`, who has no rights until a role is bound."""
        return issue(user, authority=self._authority.encode())[:2]

    def discover_kinds(self) -> None:
        """Restart the garbage collector, so that it sees new CRDs at once and not within 30 s."""
        self.controller_manager.stop(grace=0)
        self.controller_manager.start()

    def _supervised(
        self, name: str, *options: str, prepare: Callable[[], None] | None = None
    ) -> Supervised:
        # The environment is empty, because etcd reads ETCD_* variables and all three programs read
        # proxy variables.
        log = self.folder / f"{name}.log"
        argv: list[str | Path] = [program(name), *options]
        return Supervised(name, argv, log=log, cwd=self.folder, env={}, prepare=prepare)

    def _is_ready(self) -> bool:
        connection = http.client.HTTPSConnection(HOST, self._port, context=self._tls, timeout=5)
        with suppress(OSError, http.client.HTTPException), closing(connection):
            # The `default` namespace can lag behind readiness.
            for path in ("/readyz", "/api/v1/namespaces/default"):
                connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
                response = connection.getresponse()
                response.read()
                if response.status != 200:
                    return False
            return True
        return False

    def _kubeconfig_text(self) -> str:
        authority = base64.b64encode(self._certificate.encode()).decode()
        cluster = {"server": self.url, "certificate-authority-data": authority}
        return yaml.safe_dump(kubeconfig_of("pilothouse-local", cluster, {"token": self.token}))


def _new_certificate_and_key() -> str:
    return self_signed([HOST, "localhost"]).as_text()


def _choose_port(record: Path) -> int:
    """Return the port saved in the file `record` if it is free, or else choose and save another."""
    noted = []
    with suppress(OSError, ValueError):
        noted.append(int(record.read_text()))
    write_private(record, str(port := free_port(*noted)))
    return port


def free_port(*preferred: int) -> int:
    for port in (*preferred, *random.SystemRandom().sample(PORTS, 100)):
        with suppress(OSError):
            socket.create_server((HOST, port)).close()
            return port
    raise StartupError(f"No port on {HOST} from {PORTS.start} to {PORTS.stop - 1} is free.")
