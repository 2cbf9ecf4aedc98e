"""Schemaless kinds for testing the manager, and a manager to steer by hand."""

import itertools
from dataclasses import replace

from pilothouse import Kind, Manager
from pilothouse.inputs.address import Address
from pilothouse.runtime import Options
from pilothouse.testing import eventually
from tests.support.clocks import SkippingClock

GROUP = "test.example.com"
Thing = Kind(f"{GROUP}/v1", "Thing")
ThingV2 = Kind(f"{GROUP}/v2", "Thing")
Statusless = Kind(f"{GROUP}/v1", "Statusless", plural="statuslesses")
Strict = Kind(f"{GROUP}/v1", "Strict")  # it has a schema
Zone = Kind(f"{GROUP}/v1", "Zone", namespaced=False)
ConfigMap = Kind("v1", "ConfigMap")
Secret = Kind("v1", "Secret")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")

_accounts = itertools.count()


def crd(kind, *, versions=("v1",), status=True, properties=None, short_names=()):
    plural = kind.plural or f"{kind.kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    if properties:
        schema = {"openAPIV3Schema": {"type": "object", "properties": properties}}
    return CRD.new(
        f"{plural}.{kind.group}",
        spec={
            "group": kind.group,
            "scope": "Cluster" if kind.namespaced is False else "Namespaced",
            "names": {"kind": kind.kind, "plural": plural, "shortNames": list(short_names)},
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == versions[0],
                    "schema": schema,
                    "subresources": {"status": {}} if status else {},
                }
                for version in versions
            ],
        },
    )


_STRICT = {
    "type": "object",
    "properties": {"size": {"type": "integer"}, "mode": {"type": "string", "default": "auto"}},
}
CRDS = [
    crd(Thing, versions=("v1", "v2"), short_names=["th"]),
    crd(Statusless, status=False),
    crd(Zone),
    crd(Strict, properties={"spec": _STRICT, "status": _STRICT}),
]


async def do_nothing(request, client):
    pass


class Running:
    """A manager with any `Options`, which the public `cluster.run` does not take."""

    def __init__(self, cluster, setup, *, name="operator", via=None, **options):
        self.cluster, self.clock = cluster, SkippingClock()
        manager = Manager(name)
        setup(manager)
        options = {
            "cluster": via or cluster._config,
            "admin": cluster._config,
            "namespaces": [cluster.namespace],
            "webhook_listen": Address("127.0.0.1", 0),
            "clock": self.clock,
            "install_webhooks": bool(manager.registry.webhooks),
            **options,
        }
        self.thread = cluster._start(manager, Options(**options))

    def controller(self, name=None):
        controllers = self.thread.snapshot()["controllers"]
        return next(each for each in controllers if name in (None, each["name"]))

    def wait_running(self, name=None):
        eventually(lambda: self.controller(name)["state"] == "running", what="a running controller")
        return self

    def wait_detail(self, text, name=None):
        def check():
            assert text in self.controller(name)["detail"]
            return self.controller(name)

        return eventually(check)

    def stop(self, **options):
        self.thread.stop(**options)
        self.cluster._threads.remove(self.thread)


class Account:
    """A service account, with just what it is granted in the test's namespace."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = f"account-{next(_accounts)}"
        cluster.client.create(Kind("v1", "ServiceAccount").new(self.name))
        self.config = replace(cluster._config, user={"token": self.token()})

    def token(self, **spec):
        path = f"/api/v1/namespaces/{self.cluster.namespace}/serviceaccounts/{self.name}/token"
        return self.cluster.client.request("POST", path, {"spec": spec})["status"]["token"]

    def grant(self, resource, *verbs, group=GROUP):
        self.grant_rule({"apiGroups": [group], "resources": [resource], "verbs": list(verbs)})

    def grant_rule(self, rule):
        rbac = "rbac.authorization.k8s.io"
        name = f"{self.name}-{next(_accounts)}"
        subject = {"kind": "ServiceAccount", "name": self.name, "namespace": self.cluster.namespace}
        role = {"apiGroup": rbac, "kind": "Role", "name": name}
        client = self.cluster.client
        client.create(Kind(f"{rbac}/v1", "Role").new(name, rules=[rule]))
        client.create(Kind(f"{rbac}/v1", "RoleBinding").new(name, roleRef=role, subjects=[subject]))


def outcomes(cluster, name=None):
    return [run["outcome"] for run in cluster.reconciles if name in (None, run["name"])]


def trigger_types(run):
    return [trigger["type"] for trigger in run["triggers"]]


def wait_for_runs(cluster, count):
    eventually(lambda: len(cluster.reconciles) >= count, timeout=60, what=f"{count} runs")


async def get_thing(request, client):
    return await client.get(Thing, request.name, request.namespace)


class NoErrors(Exception):
    """An exception that is false, as a collection of errors with a `__len__` can be."""

    def __len__(self):
        return 0
