"""`Client`: the methods that handlers call."""

import builtins
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pilothouse.client import children, lists, patches, raw
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.events import post_event
from pilothouse.client.forms import AnyModel, keeps_form, to_json, to_object
from pilothouse.client.session import Session
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import NotFound, StaleObject
from pilothouse.kube.kind import Kind, Object, ObjectT, Typed, as_object, require_kind
from pilothouse.kube.selectors import Labels, Selector


class Client:
    """Reads and writes objects: plain dicts for a `Kind`, and instances for a `Resource` class.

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
        self,
        kind: Kind | type[ObjectT],
        name: str,
        namespace: str | None = None,
        *,
        live: bool = False,
    ) -> ObjectT:
        """One object, from the cache if it can tell and `live` is not set. Raises `NotFound`."""
        kind = require_kind(kind, "kind")
        target = await self._session.target(kind, name, namespace)
        if journal := self._session.caller.journal:
            journal.add_read(kind, name)
        found: ObjectT = kind.present(await self._session.read(target, live=live), checked=True)
        return found

    async def list(
        self,
        kind: Kind | type[ObjectT],
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        owner: Object | Typed | None = None,
        index: tuple[str, str] | None = None,
        live: bool = False,
        skip_invalid: bool = False,
    ) -> builtins.list[ObjectT]:
        """Objects by namespace and name. With no namespace: the owner's, or the whole cluster's.

        `index` is an index's name and a key. An object that does not fit its class, or on which
        the index's function raises, fails the list. With `skip_invalid`, it is left out.
        """
        return await lists.find(
            self._session,
            require_kind(kind, "kind"),
            namespace,
            Selector.parse(labels),
            as_object(owner),
            index,
            live=live,
            skip_invalid=skip_invalid,
        )

    @keeps_form
    async def create(self, obj: Object, *, owner: Object | Typed | None = None) -> Object:
        """Raises `AlreadyExists`, or `OwnerTerminating` if the owner is being deleted."""
        return await children.create(self._session, obj, as_object(owner))

    @keeps_form
    async def apply(
        self,
        obj: Object,
        *,
        owner: Object | Typed | None = None,
        force: bool = True,
        adopt: bool = False,
    ) -> Object:
        """Server-side apply: the fields given become this controller's, and those left out go.

        With an `owner`, raises `AlreadyOwned` for an existing object that is not its own, unless
        `adopt`, and `OwnerTerminating` rather than make a child of an owner being deleted.
        """
        return await children.apply(self._session, obj, as_object(owner), force=force, adopt=adopt)

    @keeps_form
    async def update(self, obj: Object) -> Object:
        """Replace an object that was read earlier. Raises `StaleObject` if it changed since."""
        return await patches.replace(self._session, obj)

    @keeps_form
    async def patch(self, obj: Object, merge_patch: Mapping[str, Any]) -> Object:
        """Merge fields into an object. `None` deletes a field, and a list replaces a list."""
        merge_patch = to_json(merge_patch, as_patch=True)
        return await patches.patch(self._session, obj, merge_patch)

    @keeps_form
    async def patch_status(self, obj: Object, status: Mapping[str, Any] | AnyModel) -> Object:
        """Merge fields into an object's status, as `patch` does. A model gives those it has set."""
        fields = to_json(status, as_patch=True)
        return await patches.edit(
            self._session, obj, lambda _: {"status": dict(fields)}, status=True
        )

    async def delete(
        self,
        obj: Object | Typed | AnyModel,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> None:
        """Start an object's deletion. It is fine if it has gone already."""
        body = to_object(obj)
        target = await self._session.target_of(body)
        options: Object = {"propagationPolicy": propagation}
        if uid := body["metadata"].get("uid"):
            options["preconditions"] = {"uid": uid}
        try:
            await self._session.write("DELETE", target, options, known=body)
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

    @keeps_form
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

    @keeps_form
    async def add_finalizer(self, obj: Object, name: str) -> Object:
        """Add a finalizer unless it is there, or `obj` is being deleted."""
        return await patches.add_finalizer(self._session, obj, name)

    @keeps_form
    async def remove_finalizer(self, obj: Object, name: str) -> Object:
        """Remove a finalizer if it is there, and leave others' alone."""
        return await patches.remove_finalizer(self._session, obj, name)

    async def event(
        self, obj: Object | Typed | AnyModel, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Post a Kubernetes Event about an object. A failure to do so is only logged."""
        await post_event(self._session, to_object(obj), reason, message, warning)

    async def request(self, method: str, path: str, body: object = None) -> Any:
        """Any other API call. A PATCH is a merge patch, or a JSON Patch if `body` is a list."""
        return await raw.request(self._session, method, path, to_json(body))
