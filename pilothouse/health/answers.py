"""Answers a question about one object's health. The object is judged again for each answer."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from pilothouse.controller.protocol import ObjectLookup
from pilothouse.controller.run import ObjectRef
from pilothouse.health.edits import Edits
from pilothouse.health.histories import History
from pilothouse.health.judge import Judgement
from pilothouse.health.judged_kinds import JudgedObjects
from pilothouse.health.lookups import Lookup
from pilothouse.health.problems import Named, sentence
from pilothouse.health.refreshing import Judged, refresh
from pilothouse.health.tracker import Tracker
from pilothouse.health.tree import Node
from pilothouse.kube.conditions import conditions_by_type, describe_condition
from pilothouse.kube.kind import group_kind
from pilothouse.reports.explanations import MAX_LISTED
from pilothouse.reports.health import WORST_FIRST, ChildHealth, Health, HealthAnswer
from pilothouse.reports.text import clip, counted

# The seconds to wait for lookups. The dashboard waits two seconds for the whole reply.
_LOOKUP_WAIT = 0.5
_MAX_EVENTS = 20
_reads: set[asyncio.Task[None]] = set()  # The event loop keeps only weak references to tasks.


async def health_answers(
    tracker: Tracker, lookup: ObjectLookup, *, is_mapped: bool
) -> list[HealthAnswer]:
    """Return the object's health as each of its controllers judges it.

    An object that is observed, or that is a child, also gets an answer with no controller.
    """
    if lookup.exists is False:
        return []
    tracker.follow_kinds()
    kinds = [each for each in tracker.judged_as(group_kind(lookup.kind)) if each.entry(lookup.key)]
    answers = [
        _unknown(each)
        if each.blind_because()
        else _answer(tracker, each.controller, partial(tracker.judge, each, lookup.key))
        for each in kinds
    ]
    named = Named(lookup.kind, lookup.key)
    # A Watch may map another operator's object, which a user with limited grants must not see.
    may_tell = tracker.is_child(named, lookup.obj) or (is_mapped and not lookup.own_only)
    if may_tell and all(each.controller for each in kinds):
        answers.append(_answer(tracker, "", partial(_judge_child, tracker, named)))
    return [each for each in await asyncio.gather(*answers) if each]


def _judge_child(tracker: Tracker, named: Named) -> Judged:
    _, entry = tracker.evidence.context.connection.cache.lookup(*named)
    if (entry := entry or tracker.evidence.lookups.child(named.address)) is None:
        return None
    judgement = Judgement(tracker.evidence, "")
    return judgement, judgement.of(named, entry)


async def _unknown(objects: JudgedObjects) -> HealthAnswer | None:
    return {
        "controller": objects.controller,
        "health": "unknown",
        "reasons": [],
        "last_edit": None,
        "unasked": [],
        "conditions": [],
        "events": [],
        "children": [],
        "unchecked": [sentence(objects.blind_because())],
    }


async def _answer(
    tracker: Tracker, controller: str, judge: Callable[[], Judged]
) -> HealthAnswer | None:
    done: set[Lookup] = set()
    # Reads that take too long for this answer still finish, and serve the next question.
    _reads.add(reading := asyncio.create_task(refresh(tracker.evidence, judge, done)))
    reading.add_done_callback(_reads.discard)
    _, late = await asyncio.wait([reading], timeout=_LOOKUP_WAIT)
    if not late:
        reading.result()
    if (judged := judge()) is None:
        return None
    judgement, node = judged
    history = tracker.evidence.histories.get(ObjectRef(controller, node.named.key), node.entry.uid)
    edits = history.edits if history else Edits()
    conditions = [describe_condition(each) for each in conditions_by_type(node.obj).values()]
    if history:
        conditions = [each | {"message": history.mask(each["message"])} for each in conditions]
    events = sorted(judgement.events, key=lambda each: -each.event.last_at)
    return {
        "controller": controller,
        "health": node.health,
        "reasons": [each.as_reason() for each in node.problems],
        "last_edit": edits.last.as_report() if edits.last else None,
        "unasked": [each.as_wrote() for each in edits.unasked],
        "conditions": conditions,
        "events": [each.as_report() for each in events[:_MAX_EVENTS]],
        "children": _children(judgement.children, history)[:MAX_LISTED],
        "unchecked": list(dict.fromkeys(_unchecked(tracker, judgement, done, bool(late)))),
    }


def _children(nodes: list[Node], history: History | None) -> list[ChildHealth]:
    """List the children, worst first.

    A child that a run made, but that was not judged, is healthy if it was found to exist. Its
    health is None if it is missing.
    """
    found: dict[Named, ChildHealth] = {}
    for node in nodes:
        found[node.named] = {
            **node.named.as_identity(),
            "health": node.health,
            "message": clip(node.problems[0].message) if node.problems else "",
            "is_watched": node.is_watched,
        }
    for child in history.children.values() if history else ():
        if child.missing_since or child.named not in found:
            health: Health = "healthy" if child.read_at else "unknown"
            found[child.named] = {
                **child.named.as_identity(),
                "health": None if child.missing_since else health,
                "message": "",
                "is_watched": not child.read_at and bool(child.missing_since),
            }
    order = (None, *WORST_FIRST)
    return sorted(found.values(), key=lambda c: (order.index(c["health"]), c["kind"], c["name"]))


def _unchecked(
    tracker: Tracker, judgement: Judgement, done: set[Lookup], is_late: bool
) -> Iterator[str]:
    watch = tracker.evidence.events.status()
    if watch["state"] == "forbidden":
        yield "Warning Events were not checked, as the manager may not list and watch events."
    elif watch["state"] != "watching":
        yield sentence(f"Warning Events are not being watched. {watch['detail']}".strip())
    obstacles = {each: tracker.evidence.lookups.obstacle(each) for each in judgement.wanted}
    yield from filter(None, obstacles.values())
    if is_late:
        yield "Its unwatched children were not all read in time, and are shown as they last were."
    elif left := sum(not text and each not in done for each, text in obstacles.items()):
        were = "was" if left == 1 else "were"
        yield f"{counted(left, 'unwatched object')} below it {were} not read this time."
