"""Asks the API server which objects have changed since a resource version, and in which fields."""

from typing import NamedTuple

from pilothouse.client.blocking import BlockingClient, run_with
from pilothouse.client.journal import bounded_paths
from pilothouse.kube.api import Api
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.kube.selectors import field_selector


class StoredChange(NamedTuple):
    verb: str
    key: Key
    paths: list[str]


class Baseline:
    """Remembers the cluster's current resource version, to compare later states with.

    All kinds in the test's control plane share one etcd, and so one series of resource versions.
    """

    def __init__(self, client: BlockingClient, api: Api) -> None:
        self._client, self._api = client, api
        page = client.request("GET", "/api/v1/namespaces?limit=1")
        self._version: str = page["metadata"]["resourceVersion"]
        self._compared: dict[tuple[Kind, str, str], list[StoredChange]] = {}

    def changes(self, kind: Kind, namespace: str = "", name: str = "") -> list[StoredChange]:
        """Return the changes to one object, to those in a namespace, or to all of the kind.

        Each comparison is made only once, because a loop may have sent one write many times.
        """
        if (kind, namespace, name) not in self._compared:
            self._compared[kind, namespace, name] = self._compare(kind, namespace, name)
        return self._compared[kind, namespace, name]

    def _compare(self, kind: Kind, namespace: str, name: str) -> list[StoredChange]:
        params = {"fieldSelector": field_selector({"metadata.name": name})} if name else {}
        exact = {"resourceVersion": self._version, "resourceVersionMatch": "Exact"}
        before = run_with(self._client, lambda _: self._list(kind, namespace, params | exact))
        after = run_with(self._client, lambda _: self._list(kind, namespace, params))
        found = [StoredChange("delete", key, []) for key in before if key not in after]
        for key, new in after.items():
            old = before.get(key, {})
            if new != old:
                paths, _ = bounded_paths(changed_paths(old, new))
                found.append(StoredChange("update" if old else "create", key, paths))
        return found

    async def _list(self, kind: Kind, namespace: str, params: dict[str, str]) -> dict[Key, Object]:
        path = (await self._api.discovery.resolve(kind)).path(namespace)
        _, page = await self._api.transport.request("GET", path, params=params)
        return {
            (each["metadata"].get("namespace", ""), each["metadata"]["name"]): each
            for each in page.get("items") or ()
        }
