"""Defines the nodes of an object's tree, and how children's problems pass up to their owner."""

from collections.abc import Iterator
from functools import cached_property

from pilothouse.cache.entry import CachedObject
from pilothouse.health.built_in import failed_pod
from pilothouse.health.problems import Named, Problem
from pilothouse.health.readings import NOTHING_SAID, Reading
from pilothouse.health.status import created_at
from pilothouse.kube.kind import Kind, Object
from pilothouse.reports.health import Health


class Node:
    """One object in the tree that is being judged. Its JSON is parsed on first use."""

    def __init__(self, named: Named, entry: CachedObject, *, is_watched: bool = True) -> None:
        self.named, self.entry, self.is_watched = named, entry, is_watched
        self.reading = NOTHING_SAID
        self.problems: list[Problem] = []  # The worst comes first.

    @cached_property
    def obj(self) -> Object:
        return self.entry.load()

    @property
    def health(self) -> Health:
        return self.problems[0].health if self.problems else "healthy"

    @property
    def is_working(self) -> bool:
        """Whether the object is a running Job, or is progressing within its own deadline."""
        waits = (each.health == "progressing" and each.can_expire for each in self.problems)
        return self.reading.is_working or (any(waits) and not self.reading.is_unreported)


def count_if_failed(pod: Node) -> None:
    """Give a failed Pod a problem, because an owner that is not a workload may not notice it."""
    if reading := failed_pod(pod.obj):
        pod.reading, pod.problems = reading, list(reading.problems)


def newest_by_kind(siblings: list[Node]) -> dict[Kind, float]:
    """Return the latest creation time for each kind in which a sibling has failed permanently."""
    newest = dict.fromkeys((each.named.kind for each in siblings if each.reading.has_ended), 0.0)
    for each in siblings if newest else ():
        if each.named.kind in newest:
            newest[each.named.kind] = max(newest[each.named.kind], created_at(each.obj))
    return newest


def is_superseded(node: Node, newest: dict[Kind, float]) -> bool:
    """Return whether the object has failed permanently, and a sibling has been created since."""
    if not node.reading.has_ended:
        return False
    return newest[node.named.kind] >= max(node.reading.problems[0].since, created_at(node.obj) + 1)


def problems_of_children(children: list[Node], reading: Reading) -> Iterator[Problem]:
    """Yield each child's worst problem and worst Event, with the chain of objects to the cause."""
    newest = newest_by_kind(children)
    for child in () if reading.is_at_rest else children:
        if child.health in ("healthy", "terminating") or is_superseded(child, newest):
            continue
        events = [each for each in child.problems if each.code == "warning-event"]
        others = [each for each in child.problems if each.code != "warning-event"]
        # A workload that no controller has reported on does not affect its owner's health.
        others = [] if child.reading.is_unreported else others
        for problem in (*others[:1], *events[:1]):
            code = problem.code
            if code != "warning-event":
                code = "child-degraded" if problem.health == "degraded" else "child-progressing"
            yield problem._replace(
                code=code,
                about=child.named,
                chain=(child.named, *problem.chain),
                run_at=None,
            )
