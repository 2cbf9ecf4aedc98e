"""An object's answer says when each of kopf's handlers ran, or why kopf did not call it."""

import json
import threading

import kopf
import pytest

from controllers_app.explain import handlers as stored_calls
from controllers_app.models import Reconcile
from dashboard.management.handlers_text import describe_handlers
from pilothouse.kopf.registration import register
from pilothouse.testing import eventually
from tests.pilothouse.kopf.conftest import _quick_exit, registry  # noqa: F401
from tests.support.kopf import THINGS, pause, runs_of
from tests.support.things import Thing

SECRET = "hunter2"


@pytest.fixture
def host(live, registry):  # noqa: F811
    yield lambda: live.host(lambda manager: register(manager, registry))
    live.stop()


def says(live, expected, *, is_linked=True):
    """Wait until each "ID" or "ID TYPE" has the state and the text. Return all of the handlers."""

    def check():
        listed = live.why()["handlers"]
        found = {f"{each['id']} {each['type']}": each for each in listed}
        found |= {
            each["id"].partition("/spec.")[0]: each for each in listed
        }  # kopf adds the field.
        for handler, (state, text) in expected.items():
            assert handler in found
            assert found[handler]["state"] == state, found[handler]
            assert text in found[handler]["message"], found[handler]
        assert not is_linked or all(
            each["last_call"]["run"] for each in listed if each["last_call"]
        )
        assert SECRET not in json.dumps(listed)
        return found

    return eventually(check, timeout=10)


def nothing(**_):
    pass


def test_the_filter_that_turned_each_handler_down_is_named(live, host, client):
    asked = []

    def is_large(spec, **_):
        asked.append(1)
        return spec["size"] > 5

    def is_gold(value, **_):
        asked.append(1)
        return value == "gold"

    kopf.on.create(THINGS, id="install")(nothing)
    kopf.on.create(THINGS, id="backup", labels={"backup": "yes"})(nothing)
    kopf.on.create(THINGS, id="shard", when=is_large)(nothing)
    kopf.on.update(THINGS, id="rotate", field="spec.password")(nothing)
    kopf.on.update(THINGS, id="grow", field="spec.size", old=3)(nothing)
    kopf.on.update(THINGS, id="bill", labels={"tier": is_gold}, when=lambda **_: True)(nothing)
    kopf.on.update(THINGS, id="resize", field="spec.size")(nothing)
    kopf.on.delete(THINGS, id="remove")(nothing)
    kopf.on.resume(THINGS, id="reconnect")(nothing)
    kopf.on.event(THINGS, id="audit", labels={"tier": kopf.ABSENT})(nothing)
    kopf.timer(THINGS, id="probe", interval=60, field="spec.password", value="x")(nothing)
    host()
    client.create(Thing.new("a", labels={"tier": SECRET}, spec={"size": 1, "password": SECRET}))
    says(live, {"install": ("idle", "has finished"), "resize": ("idle", "has seen no edit")})
    eventually(lambda: "last-handled" in str(client.get(Thing, "a")["metadata"]))
    client.patch(Thing.new("a"), {"metadata": {"labels": {"backup": "yes"}}, "spec": {"size": 9}})

    found = says(
        live,
        {
            "backup": ("filtered", "At the object's creation, the label `backup` was missing."),
            "shard": ("filtered", "callback `is_large` returned false for the object's creation"),
            "rotate": ("filtered", "`spec.password` did not change in the last edit"),
            "grow": ("filtered", "the old value of `spec.size` did not match"),
            "bill": ("filtered", "callback `is_gold` for the label `tier` returned false"),
            "resize": ("idle", "No change is waiting for it"),
            "remove": ("idle", "deletion has not begun"),
            "reconnect": ("idle", "for objects that were handled before"),
            "audit": ("filtered", "The label `tier` is present."),
            "probe": ("filtered", "The field `spec.password` has another value."),
        },
    )
    assert found["backup"]["last_call"] is None
    run = Reconcile.objects.get(pk=found["install"]["last_call"]["run"])
    assert [each["name"] for each in run.tasks] == ["install"]

    pause(live.running)
    live.sync.step = lambda: None  # It would replace the pause with those in the database.
    before = len(asked)
    client.patch(Thing.new("a"), {"spec": {"password": "other"}})
    says(
        live,
        {
            "rotate": ("paused", "A pause holds it."),
            "resize": ("filtered", "`spec.size` did not change"),
            "install": ("idle", "has finished"),
        },
    )
    assert len(asked) == before


def test_handlers_that_run_wait_fail_or_share_an_id(live, host, client):
    release = threading.Event()

    @kopf.on.create(THINGS)
    def first(**_):
        release.wait(20)

    kopf.on.create(THINGS, id="first", labels={"twin": "yes"})(nothing)

    @kopf.on.create(THINGS)
    async def users(**_):
        def taken(**_):
            raise kopf.PermanentError("the name is taken")

        def later(**_):
            raise kopf.TemporaryError("no database yet", delay=60)

        await kopf.execute(fns={"ann": nothing, "bob": taken, "eve": later})

    @kopf.on.create(THINGS, backoff=60)
    def flaky(**_):
        raise ValueError("<b>no route</b> @all")

    kopf.timer(THINGS, id="tick", interval=60)(nothing)
    kopf.timer(THINGS, id="settle", idle=600)(nothing)
    kopf.daemon(THINGS, id="once")(nothing)
    kopf.daemon(THINGS, id="tail")(lambda stopped, **_: stopped.wait(20) and None)
    host()
    client.create(Thing.new("a", labels={"twin": "yes"}))
    try:
        says(
            live,
            {"flaky": ("queued", "waits behind `first`"), "tail": ("running", "")},
            is_linked=False,
        )
    finally:
        release.set()

    found = says(
        live,
        {
            "users": ("waiting", "waits for its sub-handlers"),
            "users/ann": ("idle", "has finished"),
            "users/bob": ("given-up", "after 1 attempt"),
            "users/eve": ("waiting", "The retry is in"),
            "flaky": ("backing-off", "The retry is in"),
            "tick": ("scheduled", "Its next call is in"),
            "settle": ("scheduled", "unchanged for 10 min"),
            "once": ("exited", "does not start it again"),
        },
    )
    listed = live.why()["handlers"]
    assert sorted(each["state"] for each in listed if each["id"] == "first") == ["idle", "shadowed"]
    assert [each["last_call"] for each in listed if each["state"] == "shadowed"] == [None]
    assert found["users/bob"]["parent_id"] == "users"
    assert found["flaky"]["next_at"]
    assert found["once"]["last_call"]["run"]
    call = found["flaky"]["last_call"]
    assert (call["outcome"], call["error"]) == ("failed", "ValueError: <b>no route</b> @all")

    query = {"kind": "thing", "namespace": live.cluster.namespace, "name": "a"}
    page = live.browser.get("/object/", query)
    assert f'href="/history/{call["run"]}/">Failed</a>' in page.text
    assert "<b>no route" not in page.text
    assert ", failed: `ValueError: <b>no route</b> @all`" in page.context["markdown"]
    text = describe_handlers(listed)
    assert "\n      users/bob (subhandler): given-up\n        kopf gave up" in text
    assert f"in run {call['run']}, failed: ValueError" in text


def test_a_callback_that_raises_holds_up_the_other_handlers(live, host, client):
    def is_large(spec, **_):
        return spec["size"] > 5

    kopf.on.create(THINGS, id="shard", when=is_large)(nothing)
    kopf.on.create(THINGS, id="install")(nothing)
    host()
    client.create(Thing.new("a"))
    says(
        live,
        {
            "shard": ("failed", "callback `is_large` raised KeyError: 'spec'"),
            "install": ("waiting", "last pass over the object failed: KeyError"),
        },
    )

    client.patch(Thing.new("a"), {"spec": {"size": 1}})
    says(live, {"shard": ("filtered", "returned false"), "install": ("idle", "has finished")})


def test_earlier_calls_come_from_history_and_kopfs_records(
    live, host, client, cluster, monkeypatch
):
    @kopf.on.create(THINGS)
    @kopf.on.update(THINGS)
    def apply(**_):
        pass

    @kopf.on.update(THINGS, backoff=600)
    def flaky(**_):
        raise ValueError("no route")

    host()
    client.create(Thing.new("a"))
    eventually(lambda: "last-handled" in str(client.get(Thing, "a")["metadata"]))
    client.patch(Thing.new("a"), {"spec": {"size": 2}})
    runs_of(cluster, "flaky")
    before = says(live, {"flaky": ("backing-off", "")})
    calls = {name: each["last_call"] for name, each in before.items()}
    assert calls["apply create"]["run"] != calls["apply update"]["run"]

    live.stop()
    offline = says(live, {"flaky": ("unknown", "No manager has said")})
    assert {name: each["last_call"] for name, each in offline.items()} == calls

    host()
    expected = {
        "apply create": ("idle", "creation before this manager saw it"),
        "apply update": ("idle", "has finished for the current"),
        "flaky": ("backing-off", "record on the object shows 1 attempt. The retry is in"),
    }
    monkeypatch.setattr(stored_calls, "LATEST_RUNS", 2)  # The creation is older than these.
    assert {name: each["last_call"] for name, each in says(live, expected).items()} == calls

    Reconcile.objects.all().delete()
    found = says(live, expected, is_linked=False)
    assert found["apply create"]["last_call"] is None
    assert found["apply update"]["last_call"]["outcome"] == "ok"


def test_a_storage_of_the_operators_own_is_not_called_for_an_answer(live, host, client):
    threads = set()

    class Storage(kopf.AnnotationsProgressStorage):
        def fetch(self, **given):
            threads.add(threading.get_ident())
            return super().fetch(**given)

    @kopf.on.startup()
    def configure(settings, **_):
        settings.persistence.progress_storage = Storage()

    @kopf.on.create(THINGS, backoff=60)
    def flaky(**_):
        raise ValueError("no route")

    host()
    client.create(Thing.new("a"))
    says(live, {"flaky": ("backing-off", "The retry is in")})
    assert len(threads) == 1


def test_nothing_untrue_is_said_of_twins_restarts_and_early_deletions(live, host, client, cluster):
    kopf.on.event(THINGS, id="seen", labels={"a": "1"})(nothing)
    kopf.on.event(THINGS, id="seen", labels={"b": "1"})(nothing)
    kopf.on.field(THINGS, id="size", field="spec.size")(nothing)
    kopf.on.create(THINGS, id="made")(nothing)
    host()
    thing = client.create(Thing.new("a", labels={"a": "1", "b": "1"}, spec={"size": 1}))
    runs_of(cluster, "made")
    client.patch(thing, {"spec": {"size": 2}})
    runs_of(cluster, "size/spec.size", 2)
    says(live, {"seen": ("idle", "under its other `event` decorator")})

    live.stop()
    host()
    says(live, {"size": ("idle", "This manager has seen no edit")})

    client.patch(thing, {"metadata": {"finalizers": ["example.com/other"]}})
    client.delete(thing)
    says(live, {"size": ("idle", "deletion has begun")})
    client.patch(thing, {"metadata": {"finalizers": None}})


def test_a_handler_that_was_called_is_not_said_to_have_been_turned_down(live, host, client):
    @kopf.on.field(THINGS, field="spec.size", new=1)
    def grow(patch, **_):
        patch.spec["size"] = 2

    kopf.on.create(THINGS, id="last")(nothing)
    host()
    client.create(Thing.new("a", spec={"size": 1}))
    eventually(lambda: "last-handled" in str(client.get(Thing, "a")["metadata"]))
    says(live, {"last": ("idle", "It has finished."), "grow": ("idle", "No change is waiting")})
