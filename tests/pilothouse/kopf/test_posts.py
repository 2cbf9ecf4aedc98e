"""The Events that a hosted kopf posts."""

import kopf

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.kopf import THINGS
from tests.support.things import Thing


def test_a_handlers_events_keep_their_order(cluster, client, run):
    messages = [f"Step {number}" for number in range(10)]

    @kopf.on.startup()
    def turn_posting_on(settings, **_):
        settings.posting.enabled = True

    @kopf.on.create(THINGS)
    async def made(body, **_):
        for message in messages:
            kopf.info(body, reason="Stepped", message=message)

    def posted():
        events = client.list(Kind("v1", "Event"), cluster.namespace)
        events.sort(key=lambda each: int(each["metadata"]["resourceVersion"]))
        return [each["message"] for each in events if each["reason"] == "Stepped"]

    client.create(Thing.new("a"))
    run()
    eventually(lambda: len(posted()) == len(messages))
    assert posted() == messages
