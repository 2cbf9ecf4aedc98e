"""When the health feed recalls facts to a manager, and when it takes health from it."""

import orjson
import pytest

from dashboard.collection import health_feed
from tests.support import factories as make

pytestmark = pytest.mark.django_db

FACTS = {
    "last_edit": None,
    "unasked": [],
    "children": [[make.OBJECT, None]],
    "failures": [],
    "revision": "1",
}


class Leader:
    """Notes each call that the feed makes."""

    def __init__(self, reporter):
        self.calls, self.waiting, self.error, self.is_cluster_known = [], [], None, True
        self.feed = health_feed.HealthFeed(
            reporter.identity, self.take, self.recall, lambda: self.is_cluster_known
        )
        self.feed.follow(1)

    def take(self, limit):
        self.calls.append("take")
        taken, self.waiting = self.waiting[:limit], self.waiting[limit:]
        return taken

    def recall(self, rows):
        if self.error:
            raise self.error
        assert all((row["controller"], row["facts"]) == ("widget", FACTS) for row in rows)
        self.calls.append([row["name"] for row in rows])

    def pull(self, now=0, max_bytes=10_000):
        return [orjson.loads(each)["name"] for each in self.feed.next_records(now, max_bytes)]


def test_each_term_begins_by_recalling_the_facts_of_the_operators_existing_objects(monkeypatch):
    monkeypatch.setattr(health_feed, "RECALL_ROWS", 2)
    earlier = make.Reporter()
    earlier.store(*(make.health(name=name, facts=FACTS) for name in "abc"))
    earlier.store(make.health(None, name="gone", facts=FACTS), make.health(controller=""))
    earlier.store(make.reconcile(name="unjudged"))
    make.Reporter("billing").store(make.health(name="theirs", facts=FACTS))
    leader = Leader(make.Reporter())
    for now, leading_since in enumerate([1, 1, 1, None, 2, 2]):
        leader.feed.follow(leading_since)
        leader.pull(now)
    term = [["a", "b"], ["c"], "take"]
    assert leader.calls == [*term, "take", *term]


def test_nothing_is_taken_before_the_cluster_is_known_or_while_the_recall_times_out():
    leader = Leader(make.Reporter())
    leader.waiting, leader.is_cluster_known = [make.health()], False
    assert leader.pull() == []
    leader.is_cluster_known, leader.error = True, TimeoutError()
    assert leader.pull() == []
    leader.error = None
    assert (leader.pull(), leader.calls) == (["one"], [[], "take"])


def test_a_backlog_is_taken_at_once_and_a_trickle_once_a_second(monkeypatch):
    monkeypatch.setattr(health_feed, "TAKE_RECORDS", 2)
    leader = Leader(make.Reporter())
    leader.waiting = [make.health(name=name) for name in "abc"]
    assert [leader.pull(max_bytes=1) for _ in range(3)] == [["a"], ["b"], ["c"]]
    leader.waiting = [make.health(name="d")]
    assert [leader.pull(0.5), leader.pull(1)] == [[], ["d"]]
