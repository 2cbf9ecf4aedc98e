"""Finds the kinds that one `--observe` pattern matches, and keeps that list up to date."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

from pilothouse.cache.informer import Informer
from pilothouse.cache.reflector import WatchTimings
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change
from pilothouse.cache.watched_namespaces import WatchedNamespaces
from pilothouse.kube.api import Api
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import ApiError, Forbidden
from pilothouse.kube.kind import Kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.crds import CRD

log = logging.getLogger("pilothouse.observe")

# Discovery lags behind a change to a CRD. So for this many seconds after such a change, the CRD's
# group is read at every poll. After that it is read only every `_REREAD_EVERY` seconds.
_DISCOVERY_LAG = 10
_REREAD_EVERY = 60

_CRD_RULE = (
    "{apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], "
    "verbs: [list, watch]}"
)


class Search(ABC):
    look_every: float  # In seconds.

    def __init__(self, pattern: KindPattern, api: Api) -> None:
        self.pattern, self._api = pattern, api
        self.found: list[APIResource] = []
        self.problem = ""  # Why kinds may be missing from `found`.

    async def run(self, on_look: Callable[[], None]) -> None:
        while True:
            try:
                problem = await self._look()
            except ApiError as error:
                # The kinds that were found stay. If the error lasts, their watches report it.
                problem = "" if self.found else str(error)
            if problem and problem != self.problem:
                log.warning("--observe %s: %s", self.pattern, problem)
            self.problem = problem
            on_look()
            await asyncio.sleep(self.look_every)

    def note_gone(self, kind: Kind) -> None:
        """Drop a kind whose watch has found that the cluster no longer serves it."""
        self.found = [each for each in self.found if each.kind != kind]

    @abstractmethod
    async def _look(self) -> str:
        """Update `found`, and return the problem, or "" if there is none."""


class NamedSearch(Search):
    """Looks for one kind. A kind that goes away is kept, so that its failing watch is reported."""

    look_every = 5  # A name with no group costs a request for every API group.

    def note_gone(self, kind: Kind) -> None:
        return

    async def _look(self) -> str:
        discovery = self._api.discovery
        if self.found and discovery.known(self.found[0].kind):
            return ""
        resource = await discovery.search(self.pattern)
        if resource and resource.watchable:
            self.found = [resource]
        if self.found:
            return ""
        if resource:
            return f"{resource.kind} cannot be watched."
        return (
            f"The cluster serves no kind called {self.pattern}. "
            "Is its CustomResourceDefinition installed?"
        )


class GroupSearch(Search):
    """Looks for every kind of one API group. It reads only discovery, which any account may do."""

    look_every = 2

    async def _look(self) -> str:
        assert self.pattern.group
        served = await self._api.discovery.kinds_in(self.pattern.group)
        self.found = [each for each in served if each.watchable]
        if self.found:
            return ""
        if served:
            return f"No kind of the API group {self.pattern.group} can be watched."
        return (
            f"The cluster serves no kind in the API group {self.pattern.group} yet. "
            "Each will be observed once its CustomResourceDefinition is installed."
        )


class CustomSearch(Search):
    """Looks for every custom kind.

    Discovery does not tell custom kinds from built-in or aggregated ones, so this watches the
    CRDs. Their metadata is enough, because a CRD's name is its plural and its group.
    """

    look_every = 1

    def __init__(self, pattern: KindPattern, api: Api) -> None:
        super().__init__(pattern, api)
        # The informer stays out of the shared cache, so that no detector judges the CRDs.
        self._crds = Informer(CRD, Scope(metadata_only=True), "", self._crd_changed)
        self._served: dict[str, list[APIResource]] = {}  # These three dicts are keyed by API group.
        self._read_at: dict[str, float] = {}
        self._changed_at: dict[str, float] = {}

    async def run(self, on_look: Callable[[], None]) -> None:
        watching = self._crds.run(self._api, WatchedNamespaces(), WatchTimings())
        await asyncio.gather(watching, super().run(on_look))

    def note_gone(self, kind: Kind) -> None:
        super().note_gone(kind)
        if kind.group in self._changed_at:
            self._changed_at[kind.group] = time.monotonic()

    def _crd_changed(self, informer: Informer, change: Change) -> None:
        self._changed_at[_group_of(change.entry.key[1])] = time.monotonic()

    async def _look(self) -> str:
        names = {entry.key[1] for entry in self._crds.entries()}
        groups = {_group_of(name) for name in names}
        for table in (self._served, self._read_at, self._changed_at):
            for group in table.keys() - groups:
                del table[group]
        errors = await asyncio.gather(*map(self._read, filter(self._is_due, sorted(groups))))
        self.found = [
            each
            for group, served in sorted(self._served.items())
            for each in served
            if each.watchable and f"{each.plural}.{group}" in names
        ]
        if problem := self._crd_problem() or next(filter(None, errors), ""):
            return problem
        is_empty = self._crds.has_listed and not self.found
        return "The cluster serves no custom kind yet." if is_empty else ""

    def _is_due(self, group: str) -> bool:
        if (read_at := self._read_at.get(group)) is None:
            return True
        may_lag = read_at < self._changed_at[group] + _DISCOVERY_LAG
        return may_lag or time.monotonic() > read_at + _REREAD_EVERY

    async def _read(self, group: str) -> str:
        """Read a group's kinds. Return an error message only if they have never been read."""
        try:
            self._served[group] = await self._api.discovery.kinds_in(group)
        except ApiError as error:
            return "" if group in self._served else f"Cannot discover the kinds of {group}. {error}"
        self._read_at[group] = time.monotonic()
        return ""

    def _crd_problem(self) -> str:
        for _, fault in self._crds.faults():
            if isinstance(fault.error, Forbidden):
                return (
                    "Only the CustomResourceDefinitions say which kinds are custom, and this "
                    "account may not read them. Observe each API group with '*.GROUP' instead, or "
                    f"add this rule to a ClusterRole that is bound to the account: {_CRD_RULE}"
                )
            return f"The CustomResourceDefinitions cannot be watched. {fault.detail}"
        return ""


def search_for(pattern: KindPattern, api: Api) -> Search:
    if not pattern.is_wildcard:
        return NamedSearch(pattern, api)
    return GroupSearch(pattern, api) if pattern.group else CustomSearch(pattern, api)


def _group_of(crd_name: str) -> str:
    return crd_name.partition(".")[2]
