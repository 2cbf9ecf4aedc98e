"""Turns changes in the cache into the keys of the objects that need a run."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Literal

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.informer import Informer, Subscriber
from pilothouse.cache.reads import Cache, NotSynced
from pilothouse.cache.reflector import WatchState
from pilothouse.cache.scope import Scope
from pilothouse.cache.selector_check import SelectorCheck
from pilothouse.cache.store import Change
from pilothouse.client.connection import Connection
from pilothouse.client.run_context import OwnerMapper
from pilothouse.controller.backlog import Backlog
from pilothouse.controller.children import ChildWatch, ControllingOwner
from pilothouse.controller.ready_changes import ReadyChanges
from pilothouse.controller.selection import Selection
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.handlers.indexing import guarded_keys
from pilothouse.handlers.reconcile import Request
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.watch import Filter, NamedBy, Watch, mapper_name, watched_scope
from pilothouse.kube.kind import Key, Kind, Object, require_kind
from pilothouse.kube.selectors import Selector
from pilothouse.registry.registrations import ControllerRegistration

# If more changes than this wait for one filter or mapper, it is skipped and objects run anyway.
MAX_BACKLOG = 10_000
_ALL = Scope()


class ChangeListener:
    """What `Sources` reports to. This base class ignores everything."""

    def on_change(self, keys: Collection[Key], kind: Kind, change: Change) -> None:
        """A change to an object of `kind` asks for a run of each of the keys."""

    def on_filtered(self, kind: Kind, change: Change, by: Filter) -> None:
        """A filter has dropped a change."""

    def on_gone(self, entry: CachedObject) -> None:
        """One of the controller's own objects has been deleted, or has left its selector."""


@dataclass(eq=False)
class Sources:
    """A controller's watches. Until they are activated, they report only deletions."""

    registration: ControllerRegistration
    connection: Connection
    listener: ChangeListener
    on_health: Callable[[], None]

    def __post_init__(self) -> None:
        self.active = False
        self.is_synced = False  # This flag is stored, because each dispatch reads it.
        self.filtered = 0
        # This function gets every change to the controller's kind first, even before `activate`.
        self.on_own_change: Callable[[Change], None] = lambda change: None
        # With `on_delete`, this function says whether an object has the controller's finalizer.
        self.has_finalizer: Callable[[Object], bool] | None = None
        self.ready_changes = ReadyChanges(self.registration.ready_condition)
        self.crashes = Crashes()
        self._guard = partial(self.crashes.guard, Callback(Role.DETECTOR, "handling of events"))
        self.backlog = Backlog(self._guard)
        self.selector_check = SelectorCheck(self.connection.api)
        self.shared = self.connection.cache
        self._cache = Cache(self.shared)
        self.child_watches: dict[Kind, ChildWatch] = {}
        registration = self.registration
        kind, where = registration.kind, registration.where
        selected = Scope(registration.selector, registration.fields, shard=registration.shard)
        self.primary = self.shared.informer(kind, selected)
        self._selection = Selection(kind, where, self.crashes) if where else None
        self._subscribe(self.primary, self._primary_changed)
        for owned in registration.owns:
            child, scope = watched_scope(owned)
            self.add(child, ControllingOwner(kind), scope, owned.when)
        self.watched = [
            (each, self.shared.informer(*watched_scope(each), each.namespace or ""))
            for each in registration.watches
        ]
        for watch in registration.watches:
            if isinstance(mapper := watch.to_requests, NamedBy):
                names = guarded_keys(kind, mapper_name(watch), mapper.names, self.crashes)
                self.primary.indexes[id(watch)] = partial(_references, names)
        for watch, informer in self.watched:
            self._subscribe(
                informer,
                partial(
                    self.selector_check.forward, informer, then=partial(self._other_changed, watch)
                ),
            )
        self._needed = [informer for _, informer, _ in self.describe()]

    def add(
        self, kind: Kind, children: OwnerMapper, scope: Scope = _ALL, when: Filter | None = None
    ) -> None:
        """Watch a kind of children. The controller does not wait for a watch that a run adds."""
        if kind not in self.child_watches:
            child_watch = self.child_watches[kind] = ChildWatch(
                children, self.shared.informer(kind, scope), when
            )
            self._subscribe(child_watch.informer, partial(self._child_changed, child_watch, kind))

    def activate(self, found: Callable[[Key], None]) -> None:
        """Start reporting. `found` gets each key that the objects now in the cache ask for."""

        def map_at_start(watch: Watch, informer: Informer, source: Key) -> None:
            entry = informer.get(source)
            for key in (entry and self._mapped(watch, entry, exists=True)) or ():
                if not self.primary.get(key):  # Cached keys have been given already.
                    found(key)

        def select_at_start(key: Key) -> None:
            if self.own(key):
                found(key)

        self.active = True
        self.crashes.clear(Role.MAPPER, Role.FILTER, Role.DETECTOR)
        for entry in self.primary.entries():
            if self._selection:
                self.backlog.add("start", partial(select_at_start, entry.key))
            else:
                found(entry.key)
        for watch, informer in self.watched:
            for entry in () if isinstance(watch.to_requests, NamedBy) else informer.entries():
                self.backlog.add("start", partial(map_at_start, watch, informer, entry.key))

    def map_again(self) -> None:
        """Retry each mapper on the objects that it raised on, as the cause may have been fixed."""
        for watch, informer in self.watched:
            crash = self.crashes.current().get(_mapper_of(watch))
            keys = [key for key in crash.until if key] if crash else []
            for entry in filter(None, map(informer.get, keys)):
                self.backlog.add("again", partial(self._mapped, watch, entry, exists=True))

    def deactivate(self) -> None:
        self.active = False
        self.ready_changes.reported.clear()
        self.backlog.clear()
        self.selector_check.clear()

    def describe(self) -> Iterator[tuple[Literal["kind", "owns", "watches"], Informer, int]]:
        """Yield each watch with its number of objects. An owned kind counts only our children."""
        yield "kind", self.primary, self.primary.count()
        for child_watch in self.child_watches.values():
            is_selected = self._is_cached if self.registration.is_selective else None
            yield "owns", child_watch.informer, child_watch.count(is_selected)
        for _, informer in self.watched:
            yield "watches", informer, informer.count()

    def awaited(self) -> Informer | None:
        """Return a watch that is failing or still listing, which the controller must wait for."""
        for state in (WatchState.FAILING, WatchState.STARTING):
            for informer in self._needed:
                if informer.state is state:
                    return informer
        return None

    def key(self, namespace: str | None, name: str) -> Key:
        return namespace if namespace and self.primary.namespaced else "", name

    def requested(self, watch: Watch, entry: CachedObject) -> list[Key]:
        """Return the keys that the watch maps an object to. It raises if the mapper does."""
        if not isinstance(watch.to_requests, NamedBy):
            obj = _kind_of(watch).present(entry.load())
            return [self._key_of(each) for each in watch.to_requests(obj, self._cache) or ()]
        namespace, name = entry.key
        reference = f"{namespace}/{name}" if namespace and self.primary.namespaced else name
        return [
            each.key
            for reflector in self.primary.reflectors.values()
            for each in reflector.store.select("", Selector(), None, (id(watch), reference))
        ]

    def own(self, key: Key) -> CachedObject | None:
        """Return the object, if it exists and the controller selects it."""
        entry = self.primary.get(key)
        return entry if entry and self.takes(entry) else None

    def follows(self, owner: Key, kind: Kind, child: Key) -> bool:
        """Return whether every change to the child runs this owner."""
        child_watch = self.child_watches.get(kind)
        if (
            child_watch is None
            or child_watch.when
            or not isinstance(child_watch.children, ControllingOwner)
        ):
            return False
        return any(self.key(*each) == owner for each in child_watch.owners_of(child))

    def child_informer(self, kind: Kind) -> Informer | None:
        return self.child_watches[kind].informer if kind in self.child_watches else None

    def own_keys(self) -> list[Key]:
        return [entry.key for entry in self.primary.entries() if self.takes(entry)]

    def is_deselected(self, key: Key) -> bool:
        """Return whether the object is outside the controller's `labels`, `fields` or `where`."""
        return self.registration.is_selective and self.own(key) is None

    def takes(self, entry: CachedObject) -> bool:
        return self._selection is None or self._selection.takes(entry)

    def _is_cached(self, key: Key) -> bool:
        return self.own(self.key(*key)) is not None

    def _subscribe(self, informer: Informer, handle: Callable[[Change], None]) -> None:
        def changed(change: Change) -> None:
            with self._guard():
                handle(change)

        informer.subscribers.append(
            Subscriber(self.registration.name, changed, self._update_sync_state)
        )

    def _update_sync_state(self) -> None:
        self.is_synced = self.awaited() is None
        self.on_health()

    def _primary_changed(self, change: Change) -> None:
        self.on_own_change(change)
        kind, when, entry = self.registration.kind, self.registration.when, change.entry
        report = partial(self.listener.on_change, [entry.key], kind)

        def enqueue(change: Change) -> None:
            if not self.ready_changes.is_own_report(change):
                self.selector_check.forward(self.primary, change, report)

        def handle() -> None:
            was_ours = change.previous is not None and self.takes(change.previous)
            if self.takes(entry):
                is_filtered = when and was_ours and not self._needs_repair(change)
                if not is_filtered or self._passes(when, kind, change):
                    enqueue(change)
            elif was_ours:
                self.listener.on_gone(entry)
                enqueue(replace(change, event="deselected"))

        if change.event == "deleted":
            was_ours = self.takes(entry)
            self.listener.on_gone(entry)
            self._forget(entry.key)
            if self.active and was_ours:
                enqueue(change)
        elif not self.active:
            return
        elif not (self._selection or (when and change.previous)):
            enqueue(change)
        elif self.backlog.length("kind") < MAX_BACKLOG:
            self.backlog.add("kind", handle)
        elif self._selection:
            handle()  # `where` is never skipped, as the object may be someone else's.
        else:
            enqueue(change)

    def _needs_repair(self, change: Change) -> bool:
        """Return whether the change may have undone the manager's finalizer or Ready condition.

        Such a change counts whatever `when` says. `kubectl replace` removes finalizers, and an
        earlier leader's last report can overwrite ours.
        """
        has_finalizer = self.has_finalizer
        if has_finalizer and has_finalizer(change.old) and not has_finalizer(change.new):
            return True
        return self.ready_changes.may_be_overwritten(change)

    def _forget(self, key: Key) -> None:
        self.ready_changes.reported.discard(key)
        self.crashes.forget(self.registration.kind, key)
        if self._selection:
            self._selection.forget(key)

    def _child_changed(self, child_watch: ChildWatch, kind: Kind, change: Change) -> None:
        when = child_watch.when

        def enqueue(change: Change) -> None:
            # An owner that is not in the cache is gone, or not ours, or has its own event coming.
            keys = {self.key(*owner) for owner in owners if self._is_cached(owner)}
            self.listener.on_change(keys, kind, change)

        def handle() -> None:
            if self._passes(when, kind, change):
                enqueue(change)

        owners = child_watch.update(change)
        if not (self.active and owners and child_watch.children.matters(change)):
            return
        if self.ready_changes.is_new_message(change):
            return
        if when and change.previous and self.backlog.length(kind) < MAX_BACKLOG:
            self.backlog.add(kind, handle)
        else:
            self.selector_check.forward(child_watch.informer, change, enqueue)

    def _other_changed(self, watch: Watch, change: Change) -> None:
        kind = _kind_of(watch)
        if not self.active or self.ready_changes.is_new_message(change):
            return

        def handle() -> None:
            if self._passes(watch.when, kind, change):
                exists = change.event in ("created", "updated")
                mapped = [self._mapped(watch, each, exists) for each in change.entries]
                keys = self.own_keys() if None in mapped else chain(*filter(None, mapped))
                self.listener.on_change(dict.fromkeys(keys), kind, change)

        if self.backlog.length(id(watch)) < MAX_BACKLOG:
            self.backlog.add(id(watch), handle)
        else:
            self.backlog.drop(id(watch))
            self.listener.on_change(self.own_keys(), kind, change)

    def _passes(self, when: Filter | None, kind: Kind, change: Change) -> bool:
        old, new = change.previous, change.entry
        if when is None or old is None or (new.terminating and not old.terminating):
            return True
        passes = True  # If the filter raises, run the object: an extra run is harmless.
        with self.crashes.guard(Callback(Role.FILTER, handler_name(when), kind), new.key):
            passes = bool(when(kind.present(old.load()), kind.present(new.load())))
        if not passes:
            self.filtered += 1
            self.listener.on_filtered(kind, change, when)
        return passes

    def _mapped(self, watch: Watch, entry: CachedObject, exists: bool) -> list[Key] | None:
        """Return the mapped keys, or None if the mapper read a cache that is not synced yet."""
        keys = []
        with self.crashes.guard(_mapper_of(watch), entry.key, lasting=exists):
            try:
                keys = self.requested(watch, entry)
            except NotSynced:
                return None
        return [key for key in keys if not self.is_deselected(key)]

    def _key_of(self, request: object) -> Key:
        if (
            not isinstance(request, Request)
            or not isinstance(request.name, str)
            or not request.name
        ):
            raise TypeError("to_requests must return a list of Request(name, namespace)")
        if self.primary.namespaced and not (
            request.namespace and isinstance(request.namespace, str)
        ):
            raise ValueError(f"A Request for a {self.registration.kind.kind} needs a namespace")
        return self.key(request.namespace, request.name)


def _mapper_of(watch: Watch) -> Callback:
    return Callback(Role.MAPPER, mapper_name(watch), _kind_of(watch))


def _kind_of(watch: Watch) -> Kind:
    return require_kind(watch.kind, "kind")


def _references(names: KeysOf, entry: CachedObject) -> list[str]:
    """Return each name with and without a namespace, as the named kind's scope is not known yet."""
    return [key for name in names(entry) for key in (name, f"{entry.key[0]}/{name}")]
