"""Reads the objects that health depends on, but that no watch delivers, from the API server."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Literal, NamedTuple, cast

from cachetools import LRUCache

from pilothouse.cache.entry import CachedObject
from pilothouse.client.events import EVENT
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.thresholds import OVERDUE
from pilothouse.health.event_watch import Event, WarningEvents
from pilothouse.health.histories import Histories
from pilothouse.health.problems import Address, Named, address_of
from pilothouse.health.status import may_say_something
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.errors import ApiError, Forbidden, NotFound
from pilothouse.kube.kind import Key, Kind, Object, group_kind, is_terminating, likely_plural
from pilothouse.kube.selectors import Selector
from pilothouse.kube.workloads import CHILD_KINDS, USUAL_CHILDREN

WORKLOADS = {group_kind(workload): child for workload, child in CHILD_KINDS.items()}
_LISTED = 500  # The most objects that are read from one list.
_KEPT_BYTES = 32 * 2**20
_TIMEOUT = 5


class Lookup(NamedTuple):
    """A request to read something that no watch delivers."""

    # child: read the named object.
    # below: list the named workload's ReplicaSets or Pods.
    # events: list the named object's Normal Events.
    # namespace: read the named object's namespace.
    # owned: list one kind in one namespace, to find custom objects' children. The name is empty.
    what: Literal["child", "below", "events", "namespace", "owned"]
    named: Named
    uid: str = ""
    selector: Selector | None = None

    @property
    def cost(self) -> int:
        """The number of requests that this lookup counts as in the rate limit."""
        return 4 if self.what == "owned" else 1

    @property
    def kind(self) -> Kind:
        """The kind that is read."""
        if self.what == "below":
            return WORKLOADS[self.named.address[0]]
        return {"events": EVENT, "namespace": NAMESPACE}.get(self.what, self.named.kind)


@lru_cache(maxsize=256)
def owned_lookups(namespace: str) -> list[Lookup]:
    return [Lookup("owned", Named(kind, (namespace, ""))) for kind in USUAL_CHILDREN]


class Lookups:
    def __init__(
        self,
        context: DiagnosisContext,
        histories: Histories,
        events: WarningEvents,
        on_change: Callable[[Address, Object], None],
    ) -> None:
        """`on_change` is called with a child when an `owned` lookup finds that it has changed."""
        self._on_change = on_change
        self._context, self._histories, self._events = context, histories, events
        self._api, self._clock = context.connection.api, context.clock
        self._found: LRUCache[Address | str, list[CachedObject]] = LRUCache(_KEPT_BYTES, _size)
        # By kind and namespace, and then by the owner's uid.
        self._owned: LRUCache[Named, dict[str, list[CachedObject]]] = LRUCache(
            _KEPT_BYTES, lambda owners: _size(chain(*owners.values()))
        )
        self._refused_at: dict[tuple[Kind, str], float] = {}  # By kind and namespace.

    def child(self, address: Address) -> CachedObject | None:
        """Return an unwatched child as it was last read. Only children with a status are kept."""
        return next(iter(self._found.get(address, ())), None)

    def below(self, uid: str) -> list[CachedObject]:
        return self._found.get(uid, [])

    def owned(self, lookup: Lookup) -> dict[str, list[CachedObject]]:
        return self._owned.get(lookup.named, {})

    def obstacle(self, lookup: Lookup) -> str:
        """Return an explanation if the lookup was recently forbidden, or else "".

        Callers do not retry the lookup while there is an explanation.
        """
        at = self._refused_at.get((lookup.kind, lookup.named.key[0]))
        if at is None or self._clock.since(at) > OVERDUE:
            return ""
        kind, verb = lookup.kind, "get" if lookup.what == "child" else "list"
        resource = ".".join(filter(None, (likely_plural(kind), kind.group)))
        return f"{kind.kind} objects were not checked, as the manager may not {verb} {resource}."

    async def fetch(self, lookup: Lookup) -> None:
        """Perform the lookup. If it fails, the earlier result is kept."""
        readers = {
            "child": self._child,
            "below": self._below,
            "events": self._normal_events,
            "namespace": self._namespace,
            "owned": self._children_of_custom_objects,
        }
        with suppress(ApiError, ValueError):
            try:
                await readers[lookup.what](lookup)
            except Forbidden:
                self._refused_at[lookup.kind, lookup.named.key[0]] = self._clock.now()

    async def _child(self, lookup: Lookup) -> None:
        (kind, key), address, began = lookup.named, lookup.named.address, self._clock.now()
        obj = await self._get(kind, key)
        history = self._histories.maker_of(address)
        if history is None or (child := history.children[address]).seen_at > began:
            return  # A run has deleted or written the child meanwhile.
        self._found.pop(address, None)
        child.read_at = began
        if obj is None:
            child.missing_since = child.missing_since or began
            return
        entry = CachedObject(obj)
        child.note_seen(entry, f"{self._context.operator}/", began)
        if may_say_something(kind, entry.raw) and len(entry.raw) < _KEPT_BYTES / 4:
            self._found[address] = [entry]

    async def _namespace(self, lookup: Lookup) -> None:
        """Forget a missing child if its namespace has been deleted too."""
        is_gone = False
        # If the manager may not read namespaces, the namespace is taken to exist.
        with suppress(Forbidden):
            namespace = await self._get(NAMESPACE, ("", lookup.named.key[0]))
            is_gone = namespace is None or is_terminating(namespace)
        if is_gone:
            self._histories.drop_child(lookup.named.address)
        elif history := self._histories.maker_of(lookup.named.address):
            history.children[lookup.named.address].is_namespace_there = True

    async def _get(self, kind: Kind, key: Key) -> Object | None:
        path = (await self._api.discovery.resolve(kind)).path(*key)
        try:
            _, obj = await self._api.transport.request("GET", path, timeout=_TIMEOUT)
        except NotFound:
            return None
        return cast(Object, obj)

    async def _below(self, lookup: Lookup) -> None:
        items = await self._list(lookup.kind, lookup.named.key[0], labelSelector=lookup.selector)
        entries = map(CachedObject, items)
        self._found[lookup.uid] = [each for each in entries if lookup.uid in each.owners]

    async def _children_of_custom_objects(self, lookup: Lookup) -> None:
        by_owner: dict[str, list[CachedObject]] = {}
        for item in await self._list(lookup.kind, lookup.named.key[0]):
            for owner in item["metadata"].get("ownerReferences") or ():
                if "." in owner["apiVersion"]:  # The group of a CRD has a dot.
                    by_owner.setdefault(owner["uid"], []).append(CachedObject(item))
        before, self._owned[lookup.named] = self.owned(lookup), by_owner
        for uid in before.keys() | by_owner.keys():
            old, new = before.get(uid, []), by_owner.get(uid, [])
            if [each.version for each in old] != [each.version for each in new]:
                child = (new or old)[0]
                self._on_change(address_of(lookup.kind, child.key), child.load())

    async def _normal_events(self, lookup: Lookup) -> None:
        fields = f"involvedObject.uid={lookup.uid},type=Normal"
        items = await self._list(EVENT, lookup.named.key[0] or "default", fieldSelector=fields)
        if known := self._events.about(lookup.named.address):
            oldest_first = sorted(map(Event.of, items), key=lambda each: each.last_at)
            known.normal_at = {each.source: each.last_at for each in oldest_first}

    async def _list(self, kind: Kind, namespace: str, **selectors: object) -> list[Object]:
        path = (await self._api.discovery.resolve(kind)).path(namespace)
        params = {name: str(value) for name, value in selectors.items()} | {"limit": str(_LISTED)}
        _, page = await self._api.transport.request("GET", path, params=params, timeout=_TIMEOUT)
        head = {"apiVersion": kind.api_version, "kind": kind.kind}
        return [head | item for item in page.get("items") or ()]


def _size(entries: Iterable[CachedObject]) -> int:
    return sum(len(each.raw) for each in entries) + 200
