"""Defines `Client`, with which a handler reads and writes objects."""

import builtins
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

from pilothouse.client import children, lists, patches, pruning, raw
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.events import post_event
from pilothouse.client.forms import AnyModel, in_form_of, keeps_form, to_json, to_object
from pilothouse.client.session import Session
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import AnyKind, Kind, Object, ObjectT, Typed, as_object, require_kind
from pilothouse.kube.selectors import Labels, Selector


class Client:
    """Reads and writes objects: plain dicts for a `Kind`, and instances for a `Resource` class.

    A read returns a copy that the caller may change, and reflects this manager's earlier writes. A
    write does not change its argument, and returns the stored object. If the object was deleted and
    another has its name, the write raises `StaleObject`.

    Each handler is given a client. `from_kubeconfig` makes one for another cluster.
    """

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self._session = Session(connection, caller)

    @classmethod
    def from_kubeconfig(
        cls, config: str | bytes | Mapping[str, Any], *, trusted: bool = False
    ) -> Self:
        """Make a client for another cluster from a kubeconfig's content. `close` it when done.

        Unless `trusted` is set, the kubeconfig may not run a plugin or read a local file.
        """
        connection = Connection(ClusterConfig.parse(config, trusted=trusted))
        return cls(connection, Caller("pilothouse", standalone=True))

    @property
    def dry_run(self) -> bool:
        """Whether `pilothouse plan` is running, so that no write is carried out."""
        return self._session.connection.api.transport.is_dry_run

    async def close(self) -> None:
        """Close a client from `from_kubeconfig`. On a handler's own client, this does nothing."""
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
        """Return one object, or raise `NotFound`. With `live`, the cache is not used."""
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
        """Return the matching objects, sorted by namespace and name.

        With no namespace, this lists the owner's namespace, or else the whole cluster. `index` is
        an index's name and a key. If an object does not fit its class, or the index's function
        raises on it, the list raises. With `skip_invalid`, that object is left out instead.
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
        """Create an object.

        Raises `AlreadyExists` if the name is taken, or `OwnerTerminating` if the owner is being
        deleted.
        """
        return await children.create(self._session, obj, as_object(owner))

    @keeps_form
    async def get_or_create(self, obj: Object, *, owner: Object | Typed | None = None) -> Object:
        """Return the stored object of this name, and create it only if there is none.

        Use it for what must be generated once, such as a password. With an `owner`, an existing
        object that another owner controls raises `AlreadyOwned`.
        """
        return await children.get_or_create(self._session, obj, as_object(owner))

    @keeps_form
    async def apply(
        self,
        obj: Object,
        *,
        owner: Object | Typed | None = None,
        force: bool = True,
        adopt: bool = False,
    ) -> Object:
        """Create or update an object with server-side apply.

        This controller becomes the owner of the given fields. Fields that it applied before and now
        leaves out are removed.

        With an `owner`, an existing object that it does not control raises `AlreadyOwned`, unless
        `adopt` is set. A new child of an owner that is being deleted raises `OwnerTerminating`.
        """
        return await children.apply(self._session, obj, as_object(owner), force=force, adopt=adopt)

    async def apply_all(
        self,
        objects: Iterable[Object | Typed | AnyModel],
        *,
        owner: Object | Typed,
        prune: Iterable[AnyKind] = (),
    ) -> builtins.list[Any]:
        """Apply the owner's children in order, and return them as `apply` would.

        Then delete the owner's other children of the kinds in `prune`, if this controller applied
        them. Nothing is deleted if an apply fails, or if the owner's spec has changed meanwhile.
        """
        if isinstance(objects, Mapping | Typed) or isinstance(prune, Kind | type):
            raise TypeError("objects and prune are lists, as in apply_all([a], prune=[Service])")
        if not isinstance(owner, Mapping | Typed):
            raise TypeError(f"owner must be an object from the cluster, not {owner!r}")
        given, kinds = [*objects], [require_kind(each, "Each of prune") for each in prune]
        bodies = [to_object(each) for each in given]
        stored = await pruning.apply_all(self._session, bodies, as_object(owner), kinds)
        return [in_form_of(*pair) for pair in zip(given, stored, strict=True)]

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
        """Merge fields into an object's status. Of a model, only the fields that are set count."""
        return await patches.patch_status(self._session, obj, to_json(status, as_patch=True))

    async def delete(
        self,
        obj: Object | Typed | AnyModel,
        *,
        propagation: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> None:
        """Start an object's deletion. An object that is already gone is not an error."""
        await patches.delete(self._session, to_object(obj), propagation)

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
        """Add a finalizer, unless the object already has it or is being deleted."""
        return await patches.add_finalizer(self._session, obj, name)

    @keeps_form
    async def remove_finalizer(self, obj: Object, name: str) -> Object:
        """Remove a finalizer if the object has it. Other finalizers stay."""
        return await patches.remove_finalizer(self._session, obj, name)

    async def event(
        self, obj: Object | Typed | AnyModel, reason: str, message: str, *, warning: bool = False
    ) -> None:
        """Post a Kubernetes Event about an object. A failure to do so is only logged."""
        await post_event(self._session, to_object(obj), reason, message, warning)

    async def request(self, method: str, path: str, body: object = None) -> Any:
        """Send any API call. A PATCH is a merge patch, or a JSON Patch if `body` is a list."""
        return await raw.request(self._session, method, path, to_json(body))
