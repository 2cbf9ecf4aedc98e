"""Service accounts that have only what `pilothouse manifests` would grant."""

from collections.abc import Sequence
from functools import partial

from pilothouse.client.blocking import BlockingClient
from pilothouse.deployment.rbac import rbac
from pilothouse.kube.kind import Kind, Object
from pilothouse.registry.manager import Manager
from pilothouse.testing.settling import eventually


class Accounts:
    def __init__(self, admin: BlockingClient, namespace: str) -> None:
        self._admin = admin
        self._namespace = namespace
        self._granted: dict[str, list[list[Object]]] = {}  # each set of roles, by operator

    def token(self, manager: Manager, watch_namespaces: Sequence[str]) -> str:
        """Returns once the account's roles are in force."""
        home = self._home(manager, watch_namespaces)
        stored = [self._admin.apply(obj) for obj in rbac(manager, home, watch_namespaces)]
        user = f"system:serviceaccount:{home}:{manager.name}"
        # The authorizer learns of roles through a watch.
        for role in (obj for obj in stored if obj["kind"] in ("Role", "ClusterRole")):
            eventually(partial(self._is_granted, user, role))
        path = f"/api/v1/namespaces/{home}/serviceaccounts/{manager.name}/token"
        return str(self._admin.request("POST", path, {"spec": {}})["status"]["token"])

    def _home(self, manager: Manager, watch_namespaces: Sequence[str]) -> str:
        """The account's namespace. A run with other roles gets a new one, to inherit no rights."""
        roles = rbac(manager, self._namespace, watch_namespaces)
        earlier = self._granted.setdefault(manager.name, [])
        if roles not in earlier:
            earlier.append(roles)
        if roles == earlier[0]:
            return self._namespace
        home = f"{self._namespace}-{earlier.index(roles)}"
        self._admin.apply(Kind("v1", "Namespace").new(home))
        return home

    def _is_granted(self, user: str, role: Object) -> bool:
        rule = role["rules"][0]
        resource, _, subresource = rule["resources"][0].partition("/")
        question = {
            "user": user,
            "resourceAttributes": {
                "namespace": role["metadata"].get("namespace", ""),
                "group": rule["apiGroups"][0],
                "resource": resource,
                "subresource": subresource,
                "name": rule.get("resourceNames", [""])[0],
                "verb": rule["verbs"][0],
            },
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return bool(self._admin.request("POST", path, {"spec": question})["status"]["allowed"])
