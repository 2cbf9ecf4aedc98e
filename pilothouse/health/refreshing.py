"""Performs the lookups that an object's health depends on, and judges the object again."""

import asyncio
from collections.abc import Callable

from pilothouse.health.judge import Evidence, Judgement
from pilothouse.health.lookups import Lookup
from pilothouse.health.tree import Node

MAX_LOOKUPS = 20  # The limit for one refresh. The children that were read longest ago go first.

Judged = tuple[Judgement, Node] | None


async def refresh(
    evidence: Evidence, judge: Callable[[], Judged], done: set[Lookup], limit: int = MAX_LOOKUPS
) -> None:
    """Judge the object and perform the lookups that it needs, until it needs no new ones.

    Each round reads one more level, such as a Deployment's ReplicaSets and then their Pods. The
    lookups are added to `done`.
    """

    def last_read(lookup: Lookup) -> float:
        maker = (
            evidence.histories.maker_of(lookup.named.address) if lookup.what == "child" else None
        )
        child = maker and maker.children[lookup.named.address]
        return child.read_at if child else 0

    while len(done) < limit and (judged := judge()):
        new = {each for each in judged[0].wanted if not evidence.lookups.obstacle(each)} - done
        if not (chosen := sorted(new, key=last_read)[: limit - len(done)]):
            return
        done.update(chosen)
        await asyncio.gather(*map(evidence.lookups.fetch, chosen))
