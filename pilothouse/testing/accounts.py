"""Creates service accounts with only the permissions that `pilothouse manifests` grants."""

from collections.abc import Sequence
from functools import partial

from pilothouse.client.blocking import BlockingClient
from pilothouse.deployment.rbac import rbac
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.kind import Object
from pilothouse.registry.manager import Manager
from pilothouse.testing.settling import eventually


class Accounts:
    def __init__(self, admin: BlockingClient, namespace: str) -> None:
        self._admin = admin
        self._namespace = namespace
        # The sets of roles that each operator has been granted.
        self._granted: dict[str, list[list[Object]]] = {}

    def token(self, manager: Manager, watch_namespaces: Sequence[str]) -> str:
        """Create the manager's account, wait until its roles are in force, and return a token."""
        namespace = self._account_namespace(manager, watch_namespaces)
        stored = [self._admin.apply(obj) for obj in rbac(manager, namespace, watch_namespaces)]
        user = f"system:serviceaccount:{namespace}:{manager.name}"
        # The authorizer learns of roles through a watch.
        for role in (obj for obj in stored if obj["kind"] in ("Role", "ClusterRole")):
            eventually(partial(self._is_granted, user, role))
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{manager.name}/token"
        return str(self._admin.request("POST", path, {"spec": {}})["status"]["token"])

    def _account_namespace(self, manager: Manager, watch_namespaces: Sequence[str]) -> str:
        """Return the account's namespace.

        Each distinct set of roles gets its own namespace, so that one account never holds two sets.
        """
        roles = rbac(manager, self._namespace, watch_namespaces)
        earlier = self._granted.setdefault(manager.name, [])
        if roles not in earlier:
            earlier.append(roles)
        if roles == earlier[0]:
            return self._namespace
        namespace = f"{self._namespace}-{earlier.index(roles)}"
        self._admin.apply(NAMESPACE.new(namespace))
        return namespace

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
