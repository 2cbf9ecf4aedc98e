"""Namespaces that a pattern matches, for tests that create and delete them."""

from pilothouse import Kind
from tests.support.things import GROUP, Account, Thing

Namespace = Kind("v1", "Namespace")
RBAC = "rbac.authorization.k8s.io"


class Shops:
    """Namespaces for one test, and an account that has rights only where it is given them."""

    def __init__(self, cluster):
        self.client, self.account = cluster.client, Account(cluster)
        self.home, self.pattern = cluster.namespace, f"{cluster.namespace}-*"

    def open(self, name, *, granted=True):
        namespace = f"{self.home}-{name}"
        self.client.create(Namespace.new(namespace))
        if granted:
            self.grant(namespace)
        self.client.create(Thing.new("thing", namespace))
        return namespace

    def close(self, namespace):
        """Play the namespace controller, which the local cluster lacks."""
        self.revoke(namespace)
        self.client.delete(Namespace.new(namespace))
        emptied = self.client.get(Namespace, namespace) | {"spec": {"finalizers": []}}
        self.client.request("PUT", f"/api/v1/namespaces/{namespace}/finalize", emptied)

    def grant(self, namespace):
        self._bind("Role", namespace, ["", GROUP], ["*"], ["*"])

    def revoke(self, namespace):
        self.client.delete(Kind(f"{RBAC}/v1", "RoleBinding").new(self.account.name, namespace))

    def grant_namespaces(self):
        self._bind("ClusterRole", None, [""], ["namespaces"], ["list", "watch"])

    def _bind(self, role, namespace, groups, resources, verbs):
        name, rule = self.account.name, {"apiGroups": groups, "resources": resources}
        subject = {"kind": "ServiceAccount", "name": name, "namespace": self.home}
        reference = {"apiGroup": RBAC, "kind": role, "name": name}
        roles, bindings = Kind(f"{RBAC}/v1", role), Kind(f"{RBAC}/v1", f"{role}Binding")
        self.client.apply(roles.new(name, namespace, rules=[rule | {"verbs": verbs}]))
        self.client.apply(bindings.new(name, namespace, roleRef=reference, subjects=[subject]))
