"""`Client`: the methods that handlers call."""

import builtins
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pilothouse.client import children, lists, patches, raw
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.events import post_event
from pilothouse.client.session import Session
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.errors import NotFound, StaleObject
from pilothouse.kube.kind import Kind, Object, label
from pilothouse.kube.selectors import Labels, Selector


class Client:
    """Reads and writes objects, which are plain dicts.

    What a read returns is the caller's to change, and reflects this manager's earlier writes. A
    write leaves its argument alone, returns the stored object, and raises `StaleObject` rather
    than land on a new object of the same name.

    Handlers are given one; `from_kubeconfig` makes one for another cluster.
    """

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self._session = Session(connection, caller)

    @classmethod
    def from_kubeconfig(
        cls, config: str | bytes | Mapping[str, Any], *, trusted: bool = False
    ) -> Self:
        """A client for another cluster, from a kubeconfig's content. `close` it when done.

        Unless `trusted`, the kubeconfig may run no plugin and read no local file.
        """
        connection = Connection(ClusterConfig.parse(config, trusted=trusted))
        return cls(connection, Caller("pilothouse", standalone=True))

    async def close(self) -> None:
        """Close a client from `from_kubeconfig`. A manager's own stays open for other runs."""
        if self._session.caller.standalone:
            await self._session.connection.api.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def get(
        self, kind: Kind, name: str, namespace: str | None = None, *, live: bool = False
    ) -> Object:
        """One object, from the cache if it can tell and `live` is not set. Raises `NotFound`."""
        target = await self._session.target(kind, name, namespace)
        if journal := self._session.caller.journal:
            journal.add_read(kind, name)
        return await self._session.read(target, live=live)

    async def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        owner: Object | None = None,
        live: bool = False,
    ) -> builtins.list[Object]:
        """Objects by namespace and name. With no namespace: the owner's, or all it may read."""
        return await lists.find(self._session, kind, namespace, Selector.parse(labels), owner, live)

    async def create(self, obj: Object, *, owner: Object | None = None) -> Object:
        """Raises `AlreadyExists`, or `OwnerTerminating` if the owner is being deleted."""
        return await children.create(self._session, obj, owner)

    async def apply(
        self, obj: Object, *, owner: Object | None = None, force: bool = True, adopt: bool = False
    ) -> Object:
        """Server-side apply: the fields given become this controller's, and those left out go.

        With an `owner`, raises `AlreadyOwned` for an existing object that is not its own, unless
        `adopt`, and `OwnerTerminating` rather than make a child of an owner being deleted.
        """
        return await children.apply(self._session, obj, owner, force=force, adopt=adopt)

    async def update(self, obj: Object) -> Object:
        """Replace an object that was read earlier. Raises `StaleObject` if it changed since."""
        target = await self._session.target_of(obj)
        if not (version := obj["metadata"].get("resourceVersion")):
            raise ValueError(f"{label(obj)} was not read from the cluster; use create or apply")
        before = self._session.cached(target)

        def changed(stored: Object) -> builtins.list[Path]:
            if before and before["metadata"]["resourceVersion"] == version:
                return changed_paths(before, stored)
            return (
                [] if stored["metadata"]["resourceVersion"] == version else changed_paths({}, obj)
            )

        return await self._session.write("update", target, "PUT", target.path, obj, changed=changed)

    async def patch(self, obj: Object, merge_patch: Mapping[str, Any]) -> Object:
        """Merge fields into an object. `None` deletes a field, and a list replaces a list."""
        return await patches.patch(self._session, obj, merge_patch)

    async def patch_status(self, obj: Object, status: Mapping[str, Any]) -> Object:
        """Merge fields into an object's status, as `patch` does."""
        return await patches.edit(
            self._session, obj, lambda _: {"status": dict(status)}, status=True
        )

    async def delete(
        self,
        obj: Object,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> None:
        """Start an object's deletion. It is fine if it has gone already."""
        target = await self._session.target_of(obj)
        options: Object = {"propagationPolicy": propagation}
        if uid := obj["metadata"].get("uid"):
            options["preconditions"] = {"uid": uid}
        try:
            await self._session.write("delete", target, "DELETE", target.path, options)
        except NotFound as error:
            if error.missing is None:  # a webhook's refusal, say
                raise
        except StaleObject as error:
            # A Namespace words it differently from other kinds.
            if not re.search("UID in (the )?precondition", error.message):
                raise
        else:
            return
        if uid:
            self._session.connection.cache.note_delete(target.resource.kind, target.namespace, uid)

    async def set_condition(
        self,
        obj: Object,
        type: str,  # noqa: A002 - the field's name in Kubernetes
        status: bool | str,
        reason: str,
        message: str = "",
    ) -> Object:
        """Set one of `status.conditions`, if it differs. `status` is True, False or "Unknown"."""
        return await patches.set_condition(self._session, obj, type, status, reason, message)

    async def add_finalizer(self, obj: Object, name: str) -> Object:
        """Add a finalizer unless it is there, or `obj` is being deleted."""
        return await patches.add_finalizer(self._session, obj, name)

    async def remove_finalizer(self, obj: Object, name: str) -> Object:
        """Remove a finalizer if it is there, and leave others' alone."""
        return await patches.remove_finalizer(self._session, obj, name)

    async def event(self, obj: Object, reason: str, message: str, *, warning: bool = False) -> None:
        """Post a Kubernetes Event about an object. A failure to do so is only logged."""
        await post_event(self._session, obj, reason, message, warning)

    async def request(self, method: str, path: str, body: object = None) -> Any:
        """Any other API call. A PATCH is a merge patch, or a JSON Patch if `body` is a list."""
        return await raw.request(self._session, method, path, body)
