"""A control plane with an audit log. After every test, the log must show no write by the plan."""

import base64
import json
import textwrap
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from pilothouse import Kind
from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.local.control_plane import ControlPlane
from pilothouse.testing import Cluster
from tests.support.command import run_to_end
from tests.support.things import CRDS, Thing

USER = "planner"
RBAC = "rbac.authorization.k8s.io"
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Request", "users": [USER], "omitStages": ["RequestReceived"]}],
}
HEADER = """
import asyncio, os
from pilothouse import *

Thing = Kind("test.example.com/v1", "Thing")
ConfigMap, Secret, Service = (Kind("v1", each) for each in ("ConfigMap", "Secret", "Service"))
Deployment = Kind("apps/v1", "Deployment")

def setup(manager):
    manager.add_controller(
        "thing", reconcile, kind=Thing, owns=[ConfigMap, Deployment, Service], plannable=True
    )
"""


class AuditedPlane(ControlPlane):
    def _supervised(self, name, *options, **more):
        if name == "kube-apiserver":
            (self.folder / "audit.json").write_text(json.dumps(POLICY))
            options += ("--audit-policy-file=audit.json", "--audit-log-path=audit.log")
        return super()._supervised(name, *options, **more)

    def audited(self):
        log = self.folder / "audit.log"
        text = log.read_text() if log.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]


def is_dry_run(event):
    """As the API server does, this ignores the query of a deletion that has options."""
    if event["verb"].startswith("delete") and "requestObject" in event:
        return event["requestObject"].get("dryRun") == ["All"]
    return parse_qs(urlsplit(event["requestURI"]).query).get("dryRun") == ["All"]


@pytest.fixture(scope="package")
def control_plane(tmp_path_factory):
    with AuditedPlane(tmp_path_factory.mktemp("audited")) as plane:
        (crds := plane.folder / "crds.json").write_text(json.dumps({"kind": "List", "items": CRDS}))
        with Cluster(plane) as cluster:
            cluster.apply(crds)
            cluster.client.create(Thing.new("first"))  # This waits until the CRD takes objects.
        yield plane


@pytest.fixture
def client(cluster):
    return cluster.client


class Planning:
    """Runs `pilothouse plan` as an administrator whose requests are audited."""

    def __init__(self, plane, cluster, home):
        self.home, self.kubeconfig = home, home / "kubeconfig"
        self._plane, self._cluster, self._earlier = plane, cluster, len(plane.audited())
        certificate, key = (base64.b64encode(e).decode() for e in plane.client_certificate(USER))
        user = {"client-certificate-data": certificate, "client-key-data": key}
        content = kubeconfig_of("plan", ClusterConfig.load(plane.kubeconfig).cluster, user)
        self.kubeconfig.write_text(yaml.safe_dump(content))
        cluster.client.apply(
            Kind(f"{RBAC}/v1", "ClusterRoleBinding").new(
                USER,
                roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"},
                subjects=[{"apiGroup": RBAC, "kind": "User", "name": USER}],
            )
        )

    def write(self, source, name="operator.py"):
        """Write an operator for Things. The source defines `reconcile`."""
        (self.home / "shop").mkdir(exist_ok=True)
        (path := self.home / "shop" / name).write_text(HEADER + textwrap.dedent(source))
        return path

    def run(self, operator, *options, scope=None, **more):
        scope = ("-n", self._cluster.namespace) if scope is None else scope
        arguments = "plan", operator, "--kubeconfig", self.kubeconfig, *scope, *options
        return run_to_end(self.home, *arguments, **more)

    def as_json(self, operator, *options, **more):
        command = self.run(operator, "--json", *options, **more)
        assert command.stdout, command.stderr
        return json.loads(command.stdout) | {"status": command.status}

    def writes(self):
        """The audit events of this test's requests, other than reads and reviews."""
        return [
            each
            for each in self._plane.audited()[self._earlier :]
            if not each["requestURI"].endswith("reviews")
            and (each["verb"] not in ("get", "list", "watch") or "/proxy" in each["requestURI"])
        ]


@pytest.fixture
def plan(control_plane, cluster, tmp_path):
    planning = Planning(control_plane, cluster, tmp_path)
    yield planning
    assert [each["requestURI"] for each in planning.writes() if not is_dry_run(each)] == []
