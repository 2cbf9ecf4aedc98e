"""Holds the latest health of the objects of one controller, or of one observed kind."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.reflector import Fault
from pilothouse.controller.activity import Activity
from pilothouse.controller.status import waiting_for
from pilothouse.health.problems import Problem
from pilothouse.kube.kind import Key
from pilothouse.reports.health import WORST_FIRST, Health, JudgedKind
from pilothouse.reports.text import clip

END_OF_ROUND: Key = ("", "")


class Unhealthy(NamedTuple):
    """The result for an object that is not healthy."""

    problems: tuple[Problem, ...]  # The worst comes first.
    # Another object's finding reports the cause, or a newer sibling has replaced the object.
    is_covered: bool

    @property
    def health(self) -> Health:
        return self.problems[0].health


@dataclass(eq=False)
class JudgedObjects:
    controller: str  # Empty for an observed kind.
    informer: Informer
    activity: Activity | None
    since: float

    def __post_init__(self) -> None:
        # The entries of all controllers of this kind. An observed kind skips the objects that
        # these controllers reconcile.
        self.controllers: list[JudgedObjects] = []
        self.uids: dict[Key, str] = {}  # Every object that has been judged.
        self.unhealthy: dict[Key, Unhealthy] = {}
        self.due: OrderedDict[Key, None] = OrderedDict()  # The objects to judge next.
        # New objects that are not judged yet, because their first run is queued. Each value is the
        # time at which the object was put off.
        self.put_off: OrderedDict[Key, float] = OrderedDict()
        # When each object was judged, and after how many seconds it must be judged again.
        self.rechecks: dict[Key, tuple[float, float]] = {}
        # The first round judges every object once. This set holds the objects that remain, and is
        # None until the round begins.
        self.first_round: set[Key] | None = None
        self.unreported: OrderedDict[Key, None] = OrderedDict()
        self.reported: set[Key] = set()  # The objects that the dashboard has a health for.
        self.forbidden: dict[str, Fault] = {}  # The namespaces whose objects' health is unknown.

    def entry(self, key: Key) -> CachedObject | None:
        if self.activity is None:
            is_reconciled = any(each.entry(key) for each in self.controllers)
            return None if is_reconciled else self.informer.get(key)
        return None if self.activity.handles(key) is False else self.activity.sources.own(key)

    def is_queued(self, key: Key) -> bool:
        activity = self.activity
        return bool(activity and (key in activity.queue.ready or activity.handles(key) is None))

    def is_unanswered(self, problem: Problem) -> bool:
        """Return whether the problem suggests that an observed object's operator is not running."""
        return problem.is_unanswered and problem.can_expire and not (self.activity or problem.chain)

    def blind_because(self) -> str:
        """Return why the objects cannot be judged now, or "" if they can."""
        if activity := self.activity:
            is_blind = not activity.sources.active or not activity.sources.is_synced
            return clip(waiting_for(activity) or "The controller is starting") if is_blind else ""
        return clip(self.informer.obstacle())

    def follow_forbidden(self) -> None:
        """Judge a namespace's objects again when its watch becomes forbidden or allowed."""
        earlier, self.forbidden = self.forbidden, self.informer.forbidden()
        if changed := earlier.keys() ^ self.forbidden.keys():
            self.due.update((key, None) for key in self.uids if key[0] in changed)

    def begin_first_round(self) -> None:
        self.first_round = {entry.key for entry in self.informer.entries()}
        self.due.update(dict.fromkeys(self.first_round))
        if not self.first_round:
            self.unreported[END_OF_ROUND] = None

    def store(self, key: Key, uid: str, result: Unhealthy | None, *, has_news: bool) -> bool:
        """Store an object's health, and return whether it has changed."""
        has_changed = self.uids.get(key) != uid or self.unhealthy.get(key) != result
        self.uids[key] = uid
        if result:
            self.unhealthy[key] = result
        else:
            self.unhealthy.pop(key, None)
        if has_changed or has_news:
            self.unreported[key] = None
        self._leave_first_round(key)
        return has_changed

    def remove(self, key: Key) -> None:
        for table in (self.uids, self.unhealthy, self.rechecks, self.put_off, self.unreported):
            table.pop(key, None)
        if key in self.reported:
            self.unreported[key] = None
        self._leave_first_round(key)

    def _leave_first_round(self, key: Key) -> None:
        if self.first_round and key in self.first_round:
            self.first_round.remove(key)
            if not self.first_round:
                # Replace the set, because an emptied set keeps its memory.
                self.first_round = set()
                self.unreported[END_OF_ROUND] = None

    def may_hide_a_finding(self) -> bool:
        """Return whether a degraded object may not have been judged, so its finding must stay open.

        A kind that has never been readable does not count, or it would keep the findings of other
        kinds open.
        """
        if self.blind_because():
            return any(each.health == "degraded" for each in self.unhealthy.values())
        activity = self.activity
        if activity and any(key in activity.queue.ready for key in activity.awaiting_first_run):
            return True
        return self.first_round is None or bool(self.first_round)

    def counts(self) -> Iterator[tuple[Health, int]]:
        if self.blind_because():
            yield "unknown", len(self.uids)
        else:
            yield "healthy", len(self.uids) - len(self.unhealthy)
            yield from Counter(each.health for each in self.unhealthy.values()).items()

    def _counts_without_repeats(self) -> dict[Health, int]:
        """Count the objects by health, without counting any under two controllers.

        An object with several controllers is counted under the first that gives it its worst
        health.
        """
        alike = self.controllers
        if len(alike) < 2 or not self.activity:
            return dict(self.counts())
        counts: Counter[Health] = Counter()
        for key, result in self.unhealthy.items():
            judges = (each for each in alike if key in each.unhealthy)
            if min(judges, key=lambda each: WORST_FIRST.index(each.unhealthy[key].health)) is self:
                counts[result.health] += 1
        earlier = takewhile(lambda each: each is not self, alike)
        others: list[Iterable[Key]] = [
            *(each.uids for each in earlier),
            *(each.unhealthy for each in alike),
        ]
        counts["healthy"] += len(set(self.uids).difference(*others))
        return counts

    def describe(self) -> JudgedKind:
        blind_because = self.blind_because()
        is_complete = self.first_round is not None and not self.first_round and not blind_because
        return {
            "controller": self.controller,
            "api_version": self.informer.kind.api_version,
            "kind": self.informer.kind.kind,
            "since": self.since,
            "blind_because": blind_because,
            "counts": self._counts_without_repeats() if is_complete else None,
        }
