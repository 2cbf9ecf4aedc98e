"""Keeps a controller's finalizer on its objects, and calls `on_delete` before removing it."""

from collections.abc import Callable

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.client.client import Client
from pilothouse.client.run_context import RunContext
from pilothouse.client.session import not_found
from pilothouse.controller import ready_report
from pilothouse.controller.outcomes import sole_cause
from pilothouse.controller.sources import Sources
from pilothouse.handlers.calls import Handler, call_inside
from pilothouse.handlers.reconcile import Request, TerminalError
from pilothouse.kube.errors import NotFound, OwnerTerminating
from pilothouse.kube.kind import Key, Object, is_terminating


class Finalizer:
    """Stands in for the reconciler of a controller that has `on_delete`.

    A finalizer cannot be added once a deletion has begun. So this class also tracks the objects
    that never had the finalizer, and calls `on_delete` if one of them is deleted.

    After a `TerminalError` for an object that has left the selector, no watch event follows. So
    `on_delete` is called for that object again only when a manager starts.
    """

    def __init__(self, sources: Sources, operator: str) -> None:
        self._sources, self._registration = sources, sources.registration
        assert self._registration.on_delete
        self.name = self._registration.finalizer_name(operator)
        self._reconcile = Handler(self._registration.reconcile)
        self._on_delete = Handler(self._registration.on_delete)
        self._never_held: set[str] = set()  # The uids of objects that have not had the finalizer.
        self._gone: dict[Key, CachedObject] = {}  # The last state of such objects that are gone.
        for entry in sources.primary.entries():
            self._changed(Change("created", entry))
        sources.on_own_change = self._changed
        sources.has_finalizer = self._is_held

    async def __call__(self, request: Request, client: Client) -> object:
        key = request.namespace or "", request.name
        entry = self._sources.own(key)
        if entry and not entry.terminating:
            self._gone.pop(key, None)
            await client.add_finalizer(entry.load(), self.name)
            self._never_held.discard(entry.uid)
            return await call_inside(self._reconcile, request, client)
        obj = entry.load() if entry else await self._read_unselected(key)
        if self._is_held(obj) or self._was_missed(key, obj):
            return await self._clean_up(key, obj, client)
        return None

    def find_deselected(self, found: Callable[[Key], None]) -> None:
        """Report the objects that have the finalizer, but left the selector before the start."""
        sources = self._sources

        def check(obj: Object) -> None:
            key = obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
            if self._is_held(obj) and sources.is_deselected(key):
                found(key)

        if self._registration.is_selective:
            sources.selector_check.list_all(sources.primary, check)

    def forget(self, key: Key) -> None:
        """Give up on an object that is gone, once no run is due for it."""
        self._gone.pop(key, None)

    async def _clean_up(self, key: Key, obj: Object, client: Client) -> object:
        # An object that does not fit its class is passed unchecked, so that it can be deleted.
        given = self._registration.kind.present(CachedObject(obj).load())
        try:
            result = await call_inside(self._on_delete, given, client)
        except Exception as error:
            cause, uid = sole_cause(error), obj["metadata"]["uid"]
            if isinstance(cause, OwnerTerminating) and cause.owner["metadata"].get("uid") == uid:
                # From a reconciler this error is normal, and would end the run with no failure.
                raise TerminalError(f"{cause}. In on_delete, leave out owner=.") from error
            raise
        if result is None:
            await client.remove_finalizer(obj, self.name)
            self._never_held.discard(obj["metadata"]["uid"])
            self._gone.pop(key, None)
        return result

    async def _read_unselected(self, key: Key) -> Object:
        """Return an object that has left the selector, or the last state of one that is gone."""
        run = RunContext.current()
        assert run
        session, registration = run.session, self._registration
        target = await session.target(registration.kind, key[1], key[0])
        try:
            if not registration.is_selective:
                raise not_found(target)
            obj = await session.read(target, live=True)
        except NotFound:
            if key not in self._gone:
                raise
            return self._gone[key].load()
        self._gone.pop(key, None)
        if not is_terminating(obj) and await self._is_selected(key, obj):
            raise not_found(target)  # The watch will soon deliver the object, and cause a run.
        if registration.ready_condition and self._is_held(obj):
            return await ready_report.remove(session, obj)
        return obj

    async def _is_selected(self, key: Key, obj: Object) -> bool:
        """Check the selector afresh. If `where` raises, the run fails and nothing is cleaned up."""
        registration, api = self._registration, self._sources.connection.api
        kind, where = registration.kind, registration.where
        if not registration.selector.matches(obj["metadata"].get("labels") or {}):
            return False
        if registration.fields and not await api.named(kind, *key, registration.fields):
            return False
        return where is None or bool(where(kind.present(CachedObject(obj).load())))

    def _is_held(self, obj: Object) -> bool:
        return self.name in (obj["metadata"].get("finalizers") or ())

    def _was_missed(self, key: Key, obj: Object) -> bool:
        """Return whether the deletion began before the finalizer could be added."""
        is_ours = self._sources.own(key) is not None
        return key in self._gone or (is_ours and obj["metadata"]["uid"] in self._never_held)

    def _changed(self, change: Change) -> None:
        entry, sources = change.entry, self._sources
        if change.event == "created":
            self._never_held.add(entry.uid)
        if entry.uid in self._never_held and self._is_held(change.new):
            self._never_held.remove(entry.uid)
        if change.event == "deleted" and entry.uid in self._never_held:
            self._never_held.remove(entry.uid)
            if sources.active and sources.takes(entry):
                self._gone[entry.key] = entry


def handler_for(sources: Sources, operator: str) -> tuple[Handler, Finalizer | None]:
    """Return what each run of the controller calls, and its `Finalizer` if it has one."""
    registration = sources.registration
    finalizer = Finalizer(sources, operator) if registration.on_delete else None
    return Handler(finalizer or registration.reconcile), finalizer
