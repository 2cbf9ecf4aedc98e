"""Knows which namespaces a manager watches, and keeps a watch running in each of them."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from pilothouse.cache.namespaces import is_pattern, matches
from pilothouse.cache.reflector import Fault, Reflector, WatchTimings
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change
from pilothouse.kube.api import Api
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.reports.wording import listed

log = logging.getLogger("pilothouse.cache")


class WatchedNamespaces:
    """The namespaces that are named exactly, and the existing ones that a pattern matches."""

    def __init__(self, given: Sequence[str] = ()) -> None:
        self.given = list(dict.fromkeys(given))  # Names and patterns. Empty means all namespaces.
        self.patterns = [each for each in self.given if is_pattern(each)]
        # Whether the first list of Namespaces has ended, even with an error, or is not needed.
        self.is_settled = not self.patterns
        self._exact = [each for each in self.given if not is_pattern(each)]
        self._matched: set[str] = set()
        self._reflector: Reflector | None = None
        self._changed = asyncio.Event()

    @property
    def names(self) -> list[str]:
        """The namespaces to watch now. The name "" stands for all of them."""
        if not self.given:
            return [""]
        return [*self._exact, *sorted(self._matched.difference(self._exact))]

    @property
    def fault(self) -> Fault | None:
        """The error that the watch of Namespaces is failing with."""
        return self._reflector.fault if self._reflector else None

    def matches(self, namespace: str) -> bool:
        """Return whether a pattern covers this name, whether or not the namespace exists."""
        return bool(namespace) and any(matches(each, namespace) for each in self.patterns)

    def is_gone(self, namespace: str) -> bool:
        """Return whether a pattern covers this name, but no such namespace is known to exist."""
        is_watched = namespace in self._matched or namespace in self._exact
        return not is_watched and self.matches(namespace)

    def why_unknown(self) -> str:
        """Return why it is not known which namespaces match, or "" if that is known."""
        if self.is_settled and not self.fault:
            return ""
        purpose = f"to find those that match {listed(self.patterns)}"
        if fault := self.fault:
            return f"Cannot watch Namespaces, {purpose}: {fault.detail}"
        return f"Listing Namespaces, {purpose}"

    def why_none(self) -> str:
        """Return why no namespace is watched, or "" if one is."""
        if self._matched or self._exact or not self.patterns:
            return ""
        return self.why_unknown() or (
            f"No namespace matches {listed(self.patterns)}, so nothing is watched until one does"
        )

    async def run(self, api: Api, timings: WatchTimings) -> None:
        """Watch the Namespaces' metadata. Without a pattern, this returns at once."""
        if self.patterns:
            scope = Scope(metadata_only=True)
            self._reflector = Reflector(
                api, NAMESPACE, "", scope, {}, timings, self._namespace_changed, self._settle
            )
            await self._reflector.run()

    async def wait_until_settled(self) -> None:
        while not self.is_settled:
            await self._changed.wait()

    async def keep_watching(
        self,
        reflectors: dict[str, Reflector],
        make: Callable[[str], Reflector],
        on_update: Callable[[list[Reflector]], None] = lambda removed: None,
    ) -> None:
        """Run one reflector for each namespace, and keep those in `reflectors`, until cancelled.

        `on_update` is called at the start and after each change, with the reflectors that ended.
        """
        await self.wait_until_settled()
        tasks: dict[str, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                changed, names = self._changed, self.names
                removed = [reflectors.pop(each) for each in tasks.keys() - names]
                for reflector in removed:
                    tasks.pop(reflector.namespace).cancel()
                for name in names:
                    if name not in tasks:
                        reflectors[name] = make(name)
                        tasks[name] = group.create_task(reflectors[name].run())
                on_update(removed)
                await changed.wait()

    def _namespace_changed(self, change: Change) -> None:
        """Follow a namespace until it is gone, since its objects may still have our finalizers."""
        name = change.entry.key[1]
        if change.event == "updated" or not self.matches(name):
            return
        if change.event == "created":
            self._matched.add(name)
        else:
            self._matched.discard(name)
        if self.is_settled:
            verb = "Watching" if name in self._matched else "No longer watching"
            log.info("%s the namespace %s", verb, name)
            self._announce()

    def _settle(self) -> None:
        self.is_settled = True
        if not self.fault and (problem := self.why_none()):
            log.warning("%s", problem)
        self._announce()

    def _announce(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()
