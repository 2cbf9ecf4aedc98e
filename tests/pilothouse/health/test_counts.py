from collections import Counter

from pilothouse import TerminalError
from pilothouse.testing import eventually
from tests.support.things import Thing, do_nothing


def test_an_object_with_several_controllers_is_counted_once_with_its_worst_health(start, client):
    async def refuse_one(request, client):
        if request.name == "a":
            raise TerminalError("no")

    def setup(manager):
        manager.add_controller("first", do_nothing, kind=Thing, labels="!other")
        manager.add_controller("second", refuse_one, kind=Thing)

    for name in "ab":
        client.create(Thing.new(name))
    client.create(Thing.new("c", labels={"other": "yes"}))
    running = start(setup)

    def counts():
        return sum((Counter(e["counts"]) for e in running.thread.snapshot()["judged"]), Counter())

    eventually(lambda: counts() == {"degraded": 1, "healthy": 2})
