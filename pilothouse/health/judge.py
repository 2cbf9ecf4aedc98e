"""Judges one object's health from its status, its runs, its Events and its children."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.controller.activity import Activity
from pilothouse.controller.run import ObjectRef
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.thresholds import LASTING, NOTICEABLE
from pilothouse.health.deadlines import Deadlines
from pilothouse.health.event_problems import JudgedEvent, LaterFacts, judge_events
from pilothouse.health.event_watch import WarningEvents
from pilothouse.health.flapping import Flapping
from pilothouse.health.histories import Histories, History
from pilothouse.health.lookups import WORKLOADS, Lookup, Lookups, owned_lookups
from pilothouse.health.made_children import MadeChild
from pilothouse.health.problems import Address, Named, Problem
from pilothouse.health.readings import NOTHING_SAID, Reading
from pilothouse.health.run_problems import (
    child_problem,
    deletion_problem,
    pending_run,
    problems_of_runs,
)
from pilothouse.health.status import created_at, may_say_something, read_status
from pilothouse.health.tree import Node, count_if_failed, problems_of_children
from pilothouse.kube.conditions import READY, as_map
from pilothouse.kube.kind import is_built_in
from pilothouse.kube.ready import FAILURE_REASONS, ReadyReason
from pilothouse.kube.selectors import Selector
from pilothouse.kube.workloads import POD

MAX_REASONS = 10
MAX_DEPTH = 5  # The longest chain of children that is followed.
_EVERYTHING = Selector()
# The code and the cause of each problem that comes from what `ready_condition` writes.
_READY_REPORTS = {
    *(("not-ready", f"{READY} {reason}") for reason in ReadyReason),
    *(("warning-event", reason) for reason in FAILURE_REASONS),
}


@dataclass(frozen=True)
class Evidence:
    """Everything that a judgement may read."""

    context: DiagnosisContext
    histories: Histories
    events: WarningEvents
    flapping: Flapping
    deadlines: Deadlines
    lookups: Lookups
    # Returns a child's problems if one of this manager's controllers reconciles it, or else None.
    reconciled: Callable[[Address], tuple[Problem, ...] | None]


class Own(NamedTuple):
    """The state of the controller that reconciles the object, and the history of its runs."""

    activity: Activity
    history: History | None


@dataclass
class Judgement:
    """One judgement of one object. It also collects the Events and children that answers show."""

    evidence: Evidence
    controller: str  # Empty for an object that is only observed or watched.
    recheck_after: float = math.inf  # The seconds after which time alone may change the result.
    wanted: list[Lookup] = field(default_factory=list)
    events: list[JudgedEvent] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)

    def of(self, named: Named, entry: CachedObject, findings: tuple[Problem, ...] = ()) -> Node:
        """Judge the object. `findings` are the problems that other detectors have found with it."""
        own = None
        if activity := self.evidence.context.controllers.get(self.controller):
            history = self.evidence.histories.get(ObjectRef(self.controller, named.key), entry.uid)
            own = Own(activity, history)
        node = Node(named, entry)
        if entry.terminating:
            self._judge_deletion(node, own, findings)
        else:
            self._judge(node, (entry.uid,), own, findings)
        return node

    def _judge_deletion(self, node: Node, own: Own | None, findings: tuple[Problem, ...]) -> None:
        node.problems = [deletion_problem(node.obj, own and own.activity, node.named.key)]
        if own:
            found = problems_of_runs(own.activity, node.named.key, own.history)
            node.problems += [*found, *findings][: MAX_REASONS - 1]
            self._recheck(NOTICEABLE)

    def _judge(
        self,
        node: Node,
        path: tuple[str, ...],
        own: Own | None = None,
        findings: tuple[Problem, ...] = (),
    ) -> None:
        """Set the node's problems. `path` holds the uids from the root object down to this node."""
        history = own and own.history
        node.reading = self._read(node, history)
        problems = [*_masked(node.reading.problems, history), *findings]
        if children := self._children(node, path, history):
            problems += problems_of_children(children, node.reading)
        problems += self._of_events(node, children, own)
        if flapping := self.evidence.flapping.problems(node.entry.uid):
            problems += flapping
            self._recheck(NOTICEABLE)
        if own:
            problems += self._of_runs(node, own)
            if own.activity.registration.ready_condition:
                problems = _without_ready_report(problems)
        if len(path) == 1:
            self.children = children
        node.problems = sorted(
            self._apply_deadline(node, problems, children, own), key=lambda p: p.rank
        )
        del node.problems[MAX_REASONS:]

    def _read(self, node: Node, history: History | None = None) -> Reading:
        kind = node.named.kind
        if not may_say_something(kind, node.entry.raw):
            return NOTHING_SAID
        resource = self.evidence.context.connection.api.discovery.known(kind)
        # Without the status subresource, each write of the status raises the generation too.
        has_generation = not resource or resource.has_status
        if history and "observedGeneration" not in as_map(node.obj.get("status")):
            # The generation is then read from Ready. A run can handle a new spec without updating
            # Ready, so a good run since the edit means that the object is not behind.
            edit = history.edits.last
            has_generation &= history.good_run_at <= (edit.at if edit else 0)
        return read_status(kind, node.obj, may_be_behind=has_generation)

    def _children(self, node: Node, path: tuple[str, ...], history: History | None) -> list[Node]:
        """Judge and return the object's children. Those of a healthy child workload are skipped."""
        is_workload = node.named.address[0] in WORKLOADS
        is_open = bool(node.reading.problems) or node.reading.is_working
        if len(path) > MAX_DEPTH or (is_workload and len(path) > 1 and not is_open):
            return []
        found = {
            entry.uid: Node(Named(informer.kind, entry.key), entry)
            for informer, entry in self.evidence.context.connection.cache.owned_by(node.entry.uid)
        }
        others: Iterable[Node] = ()
        if history and history.children:
            others = self._made_children(history)
        elif len(path) == 1 and not self.controller and not is_built_in(node.named.kind):
            others = self._owned(node)
        below = self._below(node) if is_workload and is_open else ()
        for child in (*below, *others):
            if child.entry.uid not in found or b'"status"' not in found[child.entry.uid].entry.raw:
                found[child.entry.uid] = child
        children = [child for uid, child in found.items() if uid not in path]
        for child in children:
            if child.entry.terminating:
                child.problems = [deletion_problem(child.obj, None, child.named.key)]
            elif (known := self.evidence.reconciled(child.named.address)) is not None:
                child.reading = self._read(child)
                child.problems = [each for each in known if len(each.chain) < MAX_DEPTH]
            else:
                self._judge(child, (*path, child.entry.uid))
            if child.named.kind == POD and not (is_workload or node.reading.says_ready):
                count_if_failed(child)
        return children

    def _below(self, node: Node) -> Iterator[Node]:
        """Yield the ReplicaSets or Pods of a workload, if they have been looked up."""
        lookup = Lookup("below", node.named, node.entry.uid)
        cache, namespace = self.evidence.context.connection.cache, node.named.key[0]
        if node.reading.is_unreported or cache.covering(lookup.kind, namespace, _EVERYTHING):
            return
        if selector := Selector.parse(as_map(as_map(node.obj.get("spec")).get("selector"))):
            self.wanted.append(lookup._replace(selector=selector))
            for entry in self.evidence.lookups.below(node.entry.uid):
                yield Node(Named(lookup.kind, entry.key), entry, is_watched=False)

    def _owned(self, node: Node) -> Iterator[Node]:
        """Yield the unwatched workloads and Pods of an observed object, if they were looked up."""
        cache, namespace = self.evidence.context.connection.cache, node.named.key[0]
        for lookup in owned_lookups(namespace) if namespace else ():
            if not cache.covering(lookup.kind, namespace, _EVERYTHING):
                self.wanted.append(lookup)
                for entry in self.evidence.lookups.owned(lookup).get(node.entry.uid, ()):
                    yield Node(Named(lookup.kind, entry.key), entry, is_watched=False)

    def _made_children(self, history: History) -> Iterator[Node]:
        """Update the record of the runs' children, and yield those whose content is known."""
        context, now = self.evidence.context, self.evidence.context.clock.now()
        oldest_first = sorted(history.children.values(), key=lambda each: each.made_at)
        newest = {each.named.kind: each.made_at for each in oldest_first}
        for address, child in list(history.children.items()):
            is_watched, entry = context.connection.cache.lookup(*child.named, metadata_only=True)
            if entry:
                is_whole, _ = context.connection.cache.lookup(*child.named)
                child.note_seen(entry, f"{context.operator}/", now, is_whole=is_whole)
            elif is_watched:
                child.missing_since = child.missing_since or child.seen_at or now
            else:
                self.wanted.append(Lookup("child", child.named))
                entry = self.evidence.lookups.child(address)
            if child.missing_since and _is_not_missed(child, newest[child.named.kind]):
                self.evidence.histories.drop_child(address)
            elif child.is_namespace_in_doubt(history.ref.key):
                self.wanted.append(Lookup("namespace", child.named))
            elif entry and not child.missing_since:
                yield Node(child.named, entry, is_watched=is_watched)

    def _of_events(self, node: Node, children: list[Node], own: Own | None) -> list[Problem]:
        if not (known := self.evidence.events.about(node.named.address)):
            return []
        later = LaterFacts(max((created_at(each.obj) for each in children), default=0))
        if own and own.history:
            sources = own.activity.field_manager, "kopf" * own.activity.registration.runs_kopf
            sources_of_runs = tuple(filter(None, sources))
            later = later._replace(good_run_at=own.history.good_run_at, own_sources=sources_of_runs)
        clock = self.evidence.context.clock
        judged = list(judge_events(known, node.named, node.obj, node.reading, later, clock))
        self.events += judged
        latest = {each.event.reason: each for each in reversed(judged) if each.seconds_left > 0}
        if latest:
            self.wanted.append(Lookup("events", node.named, node.entry.uid))
            self._recheck(min(each.seconds_left for each in latest.values()))
        return [each.as_problem() for each in reversed(latest.values())]

    def _of_runs(self, node: Node, own: Own) -> Iterator[Problem]:
        activity, history = own
        yield from problems_of_runs(activity, node.named.key, history)
        if history and not node.reading.is_at_rest:
            for child in history.children.values():
                if problem := child_problem(child, activity, history):
                    yield problem
                    self._recheck(NOTICEABLE if problem.health == "progressing" else math.inf)

    def _apply_deadline(
        self, node: Node, problems: list[Problem], children: list[Node], own: Own | None
    ) -> list[Problem]:
        """Apply the progress deadline to the problems, and add a problem for any pending run."""
        deadlines, key, context = self.evidence.deadlines, node.named.key, self.evidence.context
        if pending := pending_run(own.activity, key) if own else "":
            problems.append(Problem("waiting", "progressing", pending, 0, can_expire=False))
            self._recheck(NOTICEABLE)
        if not problems:
            deadlines.forget(self.controller, node.entry.uid)
            return problems
        if is_held := bool(pending or (own and own.activity.pauses_on(key))):
            self._recheck(LASTING)
        waits = [each.text for each in problems if each.code == "waiting" and each.can_expire]
        edit = own and own.history and own.history.edits.last
        problems, seconds_left = deadlines.apply(
            self.controller,
            node.obj,
            problems,
            context.deadline_of(self.controller),
            also_progress=f"{waits} {len(children)} {edit.version if edit else ''}",
            is_working=any(each.is_working for each in children if not each.reading.has_ended),
            is_held=is_held,
        )
        self._recheck(seconds_left or math.inf)
        return problems

    def _recheck(self, seconds: float) -> None:
        self.recheck_after = min(self.recheck_after, seconds)


def _masked(problems: tuple[Problem, ...], history: History | None) -> Iterator[Problem]:
    for problem in problems:
        yield problem._replace(text=history.mask(problem.text)) if history else problem


def _without_ready_report(problems: list[Problem]) -> list[Problem]:
    """Drop the problems from the manager's own Ready and Events, if they repeat a run's problem."""
    if not any(each.code in ("run-failed", "waiting") for each in problems):
        return problems
    return [p for p in problems if p.chain or (p.code, p.cause) not in _READY_REPORTS]


def _is_not_missed(child: MadeChild, newest: float) -> bool:
    """Return whether a missing child is no problem.

    That is so if the child was expected to be deleted, was never seen, or has been replaced.
    `newest` is the start time of the last run that created a child of this kind. That run may have
    started just before the watch delivered the deletion.
    """
    is_later_run = newest > child.made_at
    is_replaced = is_later_run and (child.is_replaceable or newest > child.seen_at - NOTICEABLE)
    return child.may_go or not child.seen_at or (is_replaced and child.is_in_series)
