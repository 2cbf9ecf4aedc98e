"""The part of a kubelet: runs a Pod that the API server has admitted, as local processes."""

import base64
import http.client
import itertools
import json
import os
import re
import signal
import socket
import stat
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from pilothouse import Kind
from pilothouse.kube.config import ClusterConfig
from tests.drills.waiting import until
from tests.support import crashes
from tests.support.forwarding import forwarding

Claim, Secret = Kind("v1", "PersistentVolumeClaim"), Kind("v1", "Secret")

ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
AS_ROOT = os.geteuid() == 0


class Node:
    """What pods share. They reach the API server and the given `ports` here, and nothing else."""

    def __init__(self, cluster, folder, image, ports=()):
        self.client, self.folder, self.image = cluster.client, folder, image
        config = ClusterConfig.load(cluster.kubeconfig)
        self.api = urlsplit(config.server)
        self.authority = base64.b64decode(config.cluster["certificate-authority-data"])
        self.ports = [self.api.port, *ports]
        self.addresses = (f"127.0.1.{number}" for number in itertools.count(1))


class Process(ExitStack):
    """A command in a sandbox, whose network has only the node's ports on its loopback."""

    def __init__(self, folder, plan):
        super().__init__()
        (folder / "root").mkdir(parents=True)
        (folder / "plan.json").write_text(json.dumps(plan | {"root": str(folder / "root")}))
        self._log, self._asking = folder / "log", threading.Lock()
        self._channel, theirs = socket.socketpair()
        unshare = ["unshare", "--mount", "--net", "--uts", *["--map-root-user"] * (not AS_ROOT)]
        sandbox = [sys.executable, "-I", Path(__file__).with_name("sandbox.py")]
        with theirs, self._log.open("w") as log:
            self.sandbox = subprocess.Popen(
                [*unshare, *sandbox, folder / "plan.json"],
                stdin=theirs,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(self.sandbox.wait)
        self.callback(self._channel.close)
        for port in plan["ports"]:
            connect = partial(socket.create_connection, ("127.0.0.1", port))
            self.enter_context(forwarding(self._receive(), connect))

    @property
    def log(self):
        return self._log.read_text()

    @property
    def first(self):
        """Its process 1."""
        (unshare,) = psutil.Process(self.sandbox.pid).children()
        (first,) = unshare.children()
        return first

    def socket(self):
        with self._asking:
            with suppress(OSError):
                self._channel.sendall(b".")
            return self._receive()

    def _receive(self):
        with suppress(OSError):
            for descriptor in socket.recv_fds(self._channel, 1, 1)[1]:
                return socket.socket(fileno=descriptor)
        raise RuntimeError(f"The container has ended:\n{self.log}")


class Pod:
    def __init__(self, node, obj):
        self.obj, self.ip, self.is_ready = obj, next(node.addresses), False
        self.name, self.namespace = obj["metadata"]["name"], obj["metadata"]["namespace"]
        self._node, self._spec, self._folder = node, obj["spec"], node.folder / self.name
        (self.container,) = self._spec["containers"]
        self._group = self._spec["securityContext"].get("fsGroup")
        self._numbers = itertools.count()
        mounts = {target: (source, False) for target, source in node.image.folders.items()}
        self._plan = {
            "mounts": mounts | {"/dev": ("/dev", True)} | self._mounts(),
            "read_only": self.container["securityContext"].get("readOnlyRootFilesystem"),
            "hostname": self._spec.get("hostname", self.name),
            "env": self._environment(),
            "cwd": node.image.cwd,
            "user": node.image.user,
            "groups": [node.image.user, *filter(None, [self._group])],
            "ports": node.ports,
            "as_root": AS_ROOT,
        }

    def __enter__(self):
        env = self._plan["env"]
        self.process = self._start(
            re.sub(r"\$\$|\$\((\w+)\)", lambda m: env.get(m[1], m[0]) if m[1] else "$", word)
            for word in (*self.container["command"], *self.container["args"])
        )
        return self

    def __exit__(self, *exception):
        self.process.close()
        print(f"--- {self.name}\n{self.process.log}")  # pytest shows it if the test failed
        assert not crashes.IN_OUTPUT.search(self.process.log), "Something crashed in the background"

    def wait_ready(self):
        """Once the startup probe passes, a failure of the liveness probe would count."""
        if "startupProbe" in self.container:
            until(lambda: self.passes("startupProbe"))
            assert self.passes("livenessProbe")
            until(lambda: self.passes("readinessProbe"))
        self.is_ready = True

    def passes(self, probe):
        check = self.container[probe]
        with suppress(OSError, http.client.HTTPException):
            if "tcpSocket" in check:
                self.connect(check["tcpSocket"]["port"]).close()
                return True
            return (
                200 <= self.request(check["httpGet"]["port"], check["httpGet"]["path"]).status < 300
            )
        return False

    def port(self, name):
        return {port["name"]: port["containerPort"] for port in self.container["ports"]}[name]

    def connect(self, port_name):
        with ExitStack() as on_failure:
            connection = on_failure.enter_context(self.process.socket())
            connection.connect((self.ip, self.port(port_name)))
            on_failure.pop_all()
        return connection

    def request(self, port_name, path, method="GET", body=None, headers=None):
        """With the pod's address as the `Host`, unless it is given. The answer has a `text`."""
        with closing(http.client.HTTPConnection(self.ip, self.port(port_name))) as connection:
            connection.sock = self.connect(port_name)
            connection.sock.settimeout(60)
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response

    def run(self, *command):
        """As `kubectl exec`, with the same files, user and variables. Returns what it printed."""
        with self._start(command) as process:
            assert process.sandbox.wait(120) == 0, process.log
            return process.log.strip()

    def stop(self, number=signal.SIGTERM):
        """Signal its process 1, delete the Pod, and return the exit status."""
        self.is_ready = False
        self.process.first.send_signal(number)
        status = self.process.sandbox.wait(self._spec["terminationGracePeriodSeconds"])
        self._node.client.delete(self.obj)
        return status

    def _start(self, command):
        folder = self._folder / f"process-{next(self._numbers)}"
        return Process(folder, self._plan | {"command": list(command)})

    def _environment(self):
        api = self._node.api
        env = {"KUBERNETES_SERVICE_HOST": api.hostname, "KUBERNETES_SERVICE_PORT": str(api.port)}
        for source in self.container.get("envFrom", ()):
            env |= self._secret(**source["secretRef"])
        for variable in self.container["env"]:
            if "value" in variable:
                env[variable["name"]] = variable["value"]
                continue
            if variable["valueFrom"].get("fieldRef", {}).get("fieldPath") == "metadata.name":
                env[variable["name"]] = self.name
                continue
            source = variable["valueFrom"]["secretKeyRef"]
            values = self._secret(source["name"], source["optional"])
            if source["key"] in values or not source["optional"]:
                env[variable["name"]] = values[source["key"]]
        return self._node.image.env | env

    def _secret(self, name, optional=False):
        secrets = self._node.client.list(Secret, self.namespace)
        found = [each["data"] for each in secrets if each["metadata"]["name"] == name]
        assert found or optional, f"{self.name} cannot start without the Secret {name}"
        return {key: base64.b64decode(v).decode() for data in found for key, v in data.items()}

    def _mounts(self):
        volumes = {volume["name"]: self._volume(volume) for volume in self._spec["volumes"]}
        mounts = {
            mount["mountPath"]: (str(volumes[mount["name"]]), not mount.get("readOnly"))
            for mount in self.container["volumeMounts"]
        }
        if self._spec.get("automountServiceAccountToken", True):
            mounts[ACCOUNT] = (str(self._account()), False)
        return mounts

    def _volume(self, volume):
        folder = self._folder / "volumes" / volume["name"]
        match volume:
            case {"emptyDir": _}:
                return _filled(folder, {}, folder_mode=0o777)
            case {"secret": {"secretName": name, "defaultMode": mode}}:
                return _filled(folder, self._secret(name), mode)
            case {"persistentVolumeClaim": {"claimName": name}}:
                claim = self._node.client.get(Claim, name, self.namespace)
                return self._disk(self._node.folder / claim["metadata"]["uid"])
        raise NotImplementedError(volume)

    def _disk(self, folder):
        """A new one is as mkfs leaves it. Only root can give it to the pod's `fsGroup`."""
        if not folder.exists():
            (_filled(folder, {}) / "lost+found").mkdir(mode=0o700)
        if self._group and AS_ROOT:
            policy = self._spec["securityContext"].get("fsGroupChangePolicy")
            if policy != "OnRootMismatch" or folder.stat().st_gid != self._group:
                for path in (folder, *folder.rglob("*")):
                    os.chown(path, -1, self._group)
                    added = stat.S_ISGID | 0o770 if path.is_dir() else 0o660
                    path.chmod(path.stat().st_mode | added)
        return folder

    def _account(self):
        account = self._spec.get("serviceAccountName", "default")
        path = f"/api/v1/namespaces/{self.namespace}/serviceaccounts/{account}/token"
        bound = {"boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": self.name}}
        token = self._node.client.request("POST", path, {"spec": bound})["status"]["token"]
        files = {"token": token, "ca.crt": self._node.authority.decode()}
        return _filled(self._folder / "account", files | {"namespace": self.namespace})


def _filled(folder, files, mode=0o644, folder_mode=0o755):
    folder.mkdir(parents=True)
    folder.chmod(folder_mode)
    for name, text in files.items():
        (folder / name).write_text(text)
        (folder / name).chmod(mode)
    return folder
