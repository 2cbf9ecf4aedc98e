"""Implements `--observe`, by keeping one watch for each kind that the patterns match."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pilothouse.controller.protocol import Controller, ControllerContext, Explanation, ObjectLookup
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.kind import Kind, group_kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.observe.changes import ChangeRecorder
from pilothouse.observe.observation import observation_of
from pilothouse.observe.searches import Search, search_for
from pilothouse.reports.snapshot import ObservedStatus, Snapshot
from pilothouse.reports.text import clip
from pilothouse.reports.wording import listed

log = logging.getLogger("pilothouse.observe")

# Each kind costs a connection for each watched namespace. Kinds that are given by name do not count
# towards this limit.
MAX_WILDCARD_KINDS = 200

_GroupKind = tuple[str, str]


class _Match(NamedTuple):
    search: Search
    resource: APIResource


class ObservedKinds(Controller):
    name = "--observe"

    def __init__(self, patterns: Sequence[KindPattern], context: ControllerContext) -> None:
        self._context = context
        # A kind belongs to the first search that finds it, so searches by name come first.
        ordered = sorted(patterns, key=lambda each: each.is_wildcard)
        self._searches = [search_for(each, context.connection.api) for each in ordered]
        self._matches: dict[_GroupKind, _Match] = {}
        self._left_out: list[_Match] = []
        self._recorders: dict[_GroupKind, ChangeRecorder] = {}
        self._started_at = ""
        self._stopped_at: dict[_GroupKind, str] = {}  # When each kind's last watch was stopped.

    async def start(self) -> None:
        await self._context.prepared.wait()
        self._started_at = _timestamp()
        async with asyncio.TaskGroup() as tasks:
            for search in self._searches:
                tasks.create_task(search.run(self._update))

    def explain(self, lookup: ObjectLookup) -> Explanation:
        if (recorder := self._recorders.get(group_kind(lookup.kind))) is None:
            return Explanation()
        observation = observation_of(recorder.informer, lookup, self._context.connection.cache)
        return Explanation(observation=observation, is_own=True)

    def add_status(self, snapshot: Snapshot) -> None:
        for search in self._searches:
            snapshot["observed"] += self._statuses(search)

    def _statuses(self, search: Search) -> Iterator[ObservedStatus]:
        """Yield a status for each kind that the search has found.

        If the search has a problem or has found nothing, also yield a status with no kind.
        """
        for key, match in self._matches.items():
            if match.search is search:
                informer = self._recorders[key].informer
                faults = informer.faults()
                detail = faults[0][1].detail if faults else informer.namespaces.why_none()
                yield {
                    "asked": str(search.pattern),
                    "api_version": informer.kind.api_version,
                    "kind": informer.kind.kind,
                    "state": informer.state.value,
                    "detail": clip(detail),
                    "objects": informer.count(),
                }
        left_out = [each for each in self._left_out if each.search is search]
        problem = search.problem or _over_the_limit(left_out)
        if problem or not search.found:
            yield {
                "asked": str(search.pattern),
                "api_version": "",
                "kind": "",
                "state": "failing" if problem else "starting",
                "detail": clip(problem),
                "objects": 0,
            }

    def _note_gone(self, kind: Kind) -> None:
        for search in self._searches:
            search.note_gone(kind)
        self._update()

    def _update(self) -> None:
        """Start and stop watches, to match what the searches have found."""
        matches, left_out = self._choose()
        for key, old in self._matches.items():
            if key not in matches or not _is_same_watch(old.resource, matches[key].resource):
                self._recorders.pop(key).stop()
                self._stopped_at[key] = _timestamp()
        for key, match in matches.items():
            if key not in self._recorders:
                since = self._stopped_at.pop(key, self._started_at)
                self._recorders[key] = ChangeRecorder(
                    match.resource.kind, self._context, since, self._note_gone
                )
        if left_out and not self._left_out:
            log.warning("%s", _over_the_limit(left_out))
        self._matches, self._left_out = matches, left_out

    def _choose(self) -> tuple[dict[_GroupKind, _Match], list[_Match]]:
        """Return the kinds to observe, and those that are over the limit."""
        matches: dict[_GroupKind, _Match] = {}
        for search in self._searches:
            for resource in search.found:
                matches.setdefault(group_kind(resource.kind), _Match(search, resource))
        counted = [key for key, match in matches.items() if match.search.pattern.is_wildcard]
        # Kinds that are already observed come first, so a new kind never displaces one.
        counted.sort(key=lambda key: key not in self._matches)
        left_out = [matches.pop(key) for key in counted[MAX_WILDCARD_KINDS:]]
        return matches, left_out


def _is_same_watch(old: APIResource, new: APIResource) -> bool:
    return (old.kind, old.namespaced) == (new.kind, new.namespaced)


def _over_the_limit(left_out: Sequence[_Match]) -> str:
    if not left_out:
        return ""
    names = listed(f"{each.resource.plural}.{each.resource.kind.group}" for each in left_out)
    return (
        f"Wildcards observe at most {MAX_WILDCARD_KINDS} kinds, which leaves out {names}. "
        "Name the API groups or the kinds that you need."
    )


def _timestamp() -> str:
    """Return the time in the form of a `creationTimestamp`."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
