"""Keeps every object's health up to date during one term as the leader."""

import math
from collections.abc import Iterator, Sequence

from pilothouse.cache.entry import CachedObject
from pilothouse.controller.run import ObjectRef
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.thresholds import LASTING, OVERDUE
from pilothouse.health.deadlines import Deadlines
from pilothouse.health.event_watch import WarningEvents
from pilothouse.health.flapping import Flapping
from pilothouse.health.handover import facts_of, recall
from pilothouse.health.histories import Histories
from pilothouse.health.judge import MAX_DEPTH, Evidence, Judgement
from pilothouse.health.judged_kinds import END_OF_ROUND, JudgedObjects, Unhealthy
from pilothouse.health.lookup_schedule import LookupSchedule
from pilothouse.health.lookups import Lookup, Lookups
from pilothouse.health.problems import Address, Named, Problem, address_of
from pilothouse.health.tree import Node, is_superseded, newest_by_kind
from pilothouse.kube.kind import Key, Object, group_kind
from pilothouse.kube.ownership import referenced_kind
from pilothouse.reports.health import HealthRecord, Recalled


class Tracker:
    def __init__(self, context: DiagnosisContext, events: WarningEvents) -> None:
        self._context, self._clock = context, context.clock
        histories = Histories(context)
        self.evidence = Evidence(
            context,
            histories,
            events,
            Flapping(self._clock),
            Deadlines(self._clock),
            Lookups(context, histories, events, self.mark_affected),
            self._problems_if_reconciled,
        )
        self.schedule = LookupSchedule(self._clock)
        self.kinds: dict[object, JudgedObjects] = {}  # By controller's name, or by informer.
        self._by_kind: dict[tuple[str, str], list[JudgedObjects]] = {}
        self._recalled: dict[ObjectRef, Recalled] = {}
        # The problems that other detectors have found, by the controller's name and the address.
        self._findings: dict[tuple[str, Address], tuple[Problem, ...]] = {}

    def follow_kinds(self) -> None:
        """Update the judged kinds to match the current controllers and observed kinds."""
        context, now = self._context, self._clock.now()
        if self.kinds.keys() == {*context.controllers, *context.observed}:
            return
        kinds: dict[object, JudgedObjects] = {}
        for name, activity in context.controllers.items():
            new = JudgedObjects(name, activity.sources.primary, activity, now)
            kinds[name] = self.kinds.get(name, new)
        for informer in context.observed:
            kinds[informer] = self.kinds.get(informer, JudgedObjects("", informer, None, now))
        self.kinds, self._by_kind = kinds, {}
        for each in kinds.values():
            self._by_kind.setdefault(group_kind(each.informer.kind), []).append(each)
        for alike in self._by_kind.values():
            for each in alike:
                each.controllers = [other for other in alike if other.activity]

    def judged_as(self, kind: tuple[str, str]) -> Sequence[JudgedObjects]:
        return self._by_kind.get(kind, ())

    def mark(self, ref: ObjectRef) -> None:
        """Mark one controller's object to be judged again."""
        if objects := self.kinds.get(ref.controller):
            objects.due[ref.key] = None

    def mark_affected(self, address: Address, obj: Object | None = None, depth: int = 0) -> None:
        """Mark an object and its owners to be judged again."""
        for objects in self.judged_as(address[0]):
            objects.due[address[1]] = None
        self._mark_owners(address, obj, depth)

    def _mark_owners(self, address: Address, obj: Object | None, depth: int) -> None:
        if maker := self.evidence.histories.maker_of(address):
            self.mark(maker.ref)
        if obj is None and (entry := self._cached(address)) and entry.owners:
            obj = entry.load()
        for owner in _owners_of(obj, self._context) if obj and depth < MAX_DEPTH else ():
            self.mark_affected(owner, None, depth + 1)

    async def list_children(self, lookup: Lookup) -> None:
        """List one kind in a namespace, to find the children of observed objects.

        The lookup is scheduled again for as long as the namespace has observed objects.
        """
        lookups, namespace = self.evidence.lookups, lookup.named.key[0]
        watches = (informer.reflector(namespace) for informer in self._context.observed)
        if any(each and each.store.has_any_in(namespace) for each in watches):
            self.schedule.namespaces.add(lookup)
            if not lookups.obstacle(lookup):
                await lookups.fetch(lookup)

    def _cached(self, address: Address) -> CachedObject | None:
        for informer in self._context.connection.cache.of_any_version(address[0]):
            if entry := informer.get(address[1]):
                return entry
        return None

    def set_findings(self, found: dict[tuple[str, Address], Problem]) -> None:
        """Store the problems that other detectors have found, and mark the affected objects.

        A problem keeps its first message, because a finding's message changes constantly.
        """
        earlier, self._findings = self._findings, {}
        for slot, problem in found.items():
            is_known = slot in earlier and earlier[slot][0].code == problem.code
            self._findings[slot] = earlier[slot] if is_known else (problem,)
        for slot in earlier.keys() | self._findings.keys():
            if earlier.get(slot) != self._findings.get(slot):
                self.mark_affected(slot[1])

    def recall(self, rows: Sequence[Recalled]) -> None:
        for row in rows:
            ref = ObjectRef(row["controller"], (row["namespace"], row["name"]))
            self._recalled[ref] = row
            self.mark(ref)

    def due(self) -> Iterator[tuple[JudgedObjects, Key]]:
        """Yield the objects to judge now. The caller may pause between them."""
        for objects in list(self.kinds.values()):
            if objects.blind_because():
                continue
            if objects.first_round is None:
                objects.begin_first_round()
            objects.follow_forbidden()
            since = self._clock.since
            late = [key for key, (at, wait) in objects.rechecks.items() if since(at) >= wait]
            objects.due.update(dict.fromkeys(late))
            while objects.put_off and since(next(iter(objects.put_off.values()))) >= LASTING:
                yield objects, objects.put_off.popitem(last=False)[0]
            for _ in range(len(objects.due)):
                key, _ = objects.due.popitem(last=False)
                # Most new objects are healthy after their first run. Waiting for that run saves
                # judging them twice.
                if key not in objects.uids and objects.is_queued(key):
                    objects.put_off.setdefault(key, self._clock.now())
                else:
                    yield objects, key

    def judge(self, objects: JudgedObjects, key: Key) -> tuple[Judgement, Node] | None:
        """Judge one object, and keep the result. Return None if the object is gone."""
        ref, named = ObjectRef(objects.controller, key), Named(objects.informer.kind, key)
        recalled, histories = self._recalled.pop(ref, None), self.evidence.histories
        if (entry := objects.entry(key)) is None:
            objects.remove(key)
            self.schedule.update(objects, key, [], is_healthy=True)
            return None
        if recalled and recalled["uid"] == entry.uid and (history := histories.open(ref)):
            recall(histories, history, recalled["facts"], self._context.revision)
        judgement = Judgement(self.evidence, objects.controller)
        findings = self._findings.get((ref.controller, named.address), ()) if self._findings else ()
        if key[0] in objects.forbidden:
            node, fault = Node(named, entry), objects.forbidden[key[0]]
            text = f"It can no longer be watched: {fault.detail}"
            node.problems = [Problem("watch-failing", "unknown", text, fault.since)]
        else:
            node = judgement.of(named, entry, findings)
        result = None
        if node.problems:
            result = Unhealthy(tuple(node.problems), self._is_covered(objects, node, judgement))
        history = histories.get(ref, entry.uid)
        has_news = history is not None and history.is_unreported
        was_unhealthy = key in objects.unhealthy
        has_changed = objects.store(key, entry.uid, result, has_news=has_news)
        if has_changed and objects.activity and (result or was_unhealthy):
            self._mark_owners(named.address, None, MAX_DEPTH - 1)
        objects.put_off.pop(key, None)
        objects.rechecks.pop(key, None)
        if judgement.recheck_after < math.inf:
            objects.rechecks[key] = self._clock.now(), judgement.recheck_after
        if judgement.wanted:
            self.schedule.update(objects, key, judgement.wanted, is_healthy=result is None)
        return judgement, node

    def _problems_if_reconciled(self, address: Address) -> tuple[Problem, ...] | None:
        for objects in self.judged_as(address[0]):
            if objects.activity and address[1] in objects.uids:
                result = objects.unhealthy.get(address[1])
                return result.problems if result else ()
        return None

    def _is_covered(self, objects: JudgedObjects, node: Node, judgement: Judgement) -> bool:
        """Return whether the object needs no finding of its own."""
        if node.health != "degraded" and not objects.is_unanswered(node.problems[0]):
            return False
        if objects.activity and objects.activity.handles(node.named.key) is None:
            return True  # It is not yet known whether any kopf handler matches the object.
        is_reconciled = self._problems_if_reconciled
        if any(is_reconciled(each.address) is not None for each in node.problems[0].chain):
            return True
        if objects.activity is None and (
            self.evidence.histories.maker_of(node.named.address)
            or any(self._is_judged(each) for each in _owners_of(node.obj, self._context))
        ):
            return True
        if not node.reading.has_ended:
            return False
        judgement.recheck_after = min(judgement.recheck_after, OVERDUE)
        siblings = [
            Node(Named(informer.kind, entry.key), entry)
            for uid in node.entry.owners
            for informer, entry in self._context.connection.cache.owned_by(uid)
        ]
        return is_superseded(node, newest_by_kind([node, *siblings]))

    def is_child(self, named: Named, obj: Object | None) -> bool:
        """Return whether a run has made the object, or its owner is reconciled or observed."""
        owners = _owners_of(obj, self._context) if obj else ()
        is_made = self.evidence.histories.maker_of(named.address) is not None
        return is_made or any(map(self._is_judged, owners))

    def _is_judged(self, address: Address) -> bool:
        return any(objects.entry(address[1]) for objects in self.judged_as(address[0]))

    def take(self, limit: int) -> list[HealthRecord]:
        """Return up to `limit` records of health that is not yet reported. The kinds take turns."""
        records: list[HealthRecord] = []
        while waiting := [each for each in self.kinds.values() if each.unreported]:
            for objects in waiting:
                if len(records) == limit:
                    return records
                records.append(self._record(objects, objects.unreported.popitem(last=False)[0]))
        return records

    def _record(self, objects: JudgedObjects, key: Key) -> HealthRecord:
        uid, result = objects.uids.get(key), objects.unhealthy.get(key)
        problems = result.problems if result else ()
        history = self.evidence.histories.get(ObjectRef(objects.controller, key), uid or "")
        if history:
            history.is_unreported = False
        if uid:
            objects.reported.add(key)
        else:
            objects.reported.discard(key)
        return {
            **Named(objects.informer.kind, key).as_identity(),
            "type": "health",
            "controller": objects.controller,
            "uid": uid or "",
            "at": objects.since if key == END_OF_ROUND else self._clock.now(),
            "health": result.health if result else "healthy" if uid else None,
            "reasons": [each.as_reason() for each in problems],
            "facts": facts_of(history, problems, self._context.revision) if history else None,
        }


def _owners_of(obj: Object, context: DiagnosisContext) -> Iterator[Address]:
    """Yield the object's owners of the watched kinds."""
    metadata = obj["metadata"]
    for reference in metadata.get("ownerReferences") or ():
        for informer in context.connection.cache.of_any_version(referenced_kind(reference))[:1]:
            namespace = metadata.get("namespace", "") if informer.namespaced else ""
            yield address_of(informer.kind, (namespace, reference["name"]))
