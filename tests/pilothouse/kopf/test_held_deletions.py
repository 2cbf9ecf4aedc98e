"""A resume replays what became of an object during the pause, and nothing that is over."""

import kopf

from pilothouse.testing import eventually
from tests.support.kopf import THINGS, called, pause, runs_of, since_kopf
from tests.support.things import Thing


def wait_until_held(running, client):
    """Events keep their order, so once a later object is held, the earlier events have arrived."""
    client.create(Thing.new("later", labels={"on": "yes"}))
    eventually(lambda: "later" in [each["name"] for each in running.controller()["waiting"]])


def test_no_timer_or_daemon_starts_for_an_object_that_came_and_went(cluster, client, run):
    events, started = [], set()
    kopf.on.event(THINGS, id="seen")(lambda name, event, **_: events.append((name, event["type"])))
    kopf.timer(THINGS, id="tick", interval=0.02)(lambda name, **_: started.add(name))

    @kopf.daemon(THINGS)
    async def attend(name, stopped, **_):
        started.add(name)
        await stopped.wait()

    running = run().wait_running()
    pause(running)
    client.delete(client.create(Thing.new("gone")))
    wait_until_held(running, client)
    running.thread.set_pauses([])
    runs_of(cluster, "tick", 5)
    assert [each for each in events if each[0] == "gone"] == [("gone", "DELETED")]
    assert (started, running.controller()["daemon_count"]) == ({"later"}, 1)


@since_kopf("1.45")
def test_an_object_that_left_a_selector_and_came_back_keeps_its_edit(cluster, client, run):
    @kopf.on.startup()
    def configure(settings, **_):
        settings.watching.label_selectors[THINGS] = "on=yes"

    kopf.on.create(THINGS, id="made")(lambda **_: None)
    kopf.on.update(THINGS, id="edited")(lambda **_: None)
    thing = client.create(Thing.new("a", labels={"on": "yes"}, spec={"size": 1}))
    running = run()
    runs_of(cluster, "made")
    pause(running)
    client.patch(thing, {"metadata": {"labels": {"on": "no"}}})
    client.patch(thing, {"metadata": {"labels": {"on": "yes"}}, "spec": {"size": 2}})
    wait_until_held(running, client)
    assert not called(cluster, "edited")
    running.thread.set_pauses([])
    assert runs_of(cluster, "edited")[0]["triggers"][0]["paths"] == ["spec.size"]


def test_a_resume_just_after_a_deletion_does_not_displace_its_event(cluster, client, run):
    events = []
    kopf.on.event(THINGS, id="seen")(lambda name, event, **_: events.append((name, event["type"])))

    @kopf.on.startup()
    def configure(settings, **_):
        if not hasattr(settings, "queueing"):  # An older kopf keeps the last of the events.
            settings.batching.batch_window = 1

    running = run().wait_running()
    pause(running)
    wait_until_held(running, client)
    client.delete(client.get(Thing, "later"))
    eventually(lambda: running.controller()["sources"][0]["objects"] == 0)
    running.thread.set_pauses([])
    eventually(lambda: ("later", "DELETED") in events)
