"""Conversions, as the real API server calls them."""

import json
import ssl
import urllib.error
import urllib.request
from typing import Annotated

import pytest
from pydantic import Field

from pilothouse import ApiError, Kind, Manager, Model, Resource
from pilothouse.testing import assert_round_trip, eventually
from pilothouse.webhook.conversion import Converter
from tests.support.findings import raised, resolved
from tests.support.things import CRD, crd, do_nothing

GROUP = "versions.example.com"


class Address(Model):
    host: Annotated[str, Field(min_length=1)]
    port: Annotated[int, Field(ge=1)]
    secure: bool = False


class Link(Resource, api_version=f"{GROUP}/v2"):
    spec: Address


class Url(Model):
    address: Annotated[str, Field(min_length=3)]
    secure: bool = False


class OldLink(Resource, api_version=f"{GROUP}/v1", kind="Link"):
    spec: Url


def up(old):
    host, _, port = old.spec.address.partition(":")
    return Link(spec=Address(host=host, port=int(port or 0), secure=old.spec.secure))


def down(link):
    return OldLink(spec=Url(address=f"{link.spec.host}:{link.spec.port}", secure=link.spec.secure))


def setup(manager, up=up, down=down):
    manager.add_conversion(OldLink, Link, up=up, down=down)


def test_each_version_can_be_written_read_listed_and_applied(cluster, client):
    cluster.run(setup, restricted=True)
    labels = {"a": "b"}
    client.create(OldLink.new("one", labels=labels, spec=Url(address="a.com:80")))
    client.apply(Link.new("two", spec=Address(host="b.com", port=443)))

    one = client.get(Link, "one")
    assert (one.spec.host, one.spec.port, one.metadata.labels) == ("a.com", 80, labels)
    listed = client.list(OldLink, cluster.namespace)
    assert [each.spec.address for each in listed] == ["a.com:80", "b.com:443"]
    # One manager changes version, so the API server converts an object with fields taken out.
    client.apply(OldLink.new("two", spec=Url(address="c.com:1", secure=True)))
    assert client.get(Link, "two").spec == Address(host="c.com", port=1, secure=True)

    assert {(r["path"], r["operation"], r["allowed"]) for r in cluster.admissions} == {
        ("/convert", "CONVERT", True)
    }
    first = next(record for record in cluster.admissions if record["name"] == "one")
    assert first["message"] == "Converted 1 object from v1 to v2"
    assert "a.com" not in str(cluster.admissions)


def test_a_failure_refuses_the_request_and_is_a_finding_until_it_passes(cluster, client, start):
    cluster.run(setup)
    cluster.stop()
    running = start(setup, install_webhooks=True)
    running.thread.wait_ready(60)

    with pytest.raises(ApiError, match=r"Cannot convert Link \S+/bad from v1 to v2: ValueError"):
        client.create(OldLink.new("bad", spec=Url(address="a.com:http")))

    found = raised(running, "conversion-failing", "from v1 to v2")
    assert (found["objects"], found["webhook"]) == ([(cluster.namespace, "bad")], "/convert")
    assert "in up" in found["snippet"]
    assert (cluster.admissions[-1]["name"], cluster.admissions[-1]["code"]) == ("bad", 500)
    client.create(OldLink.new("bad", spec=Url(address="a.com:80")))
    resolved(running, "conversion-failing")


V1, V2, V3 = (Kind(f"{GROUP}/v{number}", "Note") for number in (1, 2, 3))


def renamed(old, new):
    def convert(obj):
        obj["metadata"].setdefault("annotations", {})["last"] = new
        return {new: obj.get(old)}

    return convert


def notes(manager):
    manager.add_conversion(V2, V1, up=renamed("two", "one"), down=renamed("one", "two"))
    manager.add_conversion(V3, V1, up=renamed("three", "one"), down=renamed("one", "three"))


@pytest.fixture
def note_crd(cluster, client, tmp_path):
    (tmp_path / "crd.json").write_text(json.dumps(crd(V1, versions=("v1", "v2", "v3"))))
    return cluster.apply(tmp_path / "crd.json")[0]


def test_a_crd_written_by_hand_is_pointed_here_and_given_back(cluster, client, note_crd):
    service = {"service": {"name": "a", "namespace": "b", "path": "/convert", "port": 443}}
    webhook = {"clientConfig": service, "conversionReviewVersions": ["v1"]}
    deployed = {"strategy": "Webhook", "webhook": webhook}
    path = f"/apis/{CRD.api_version}/customresourcedefinitions/notes.{GROUP}"
    client.request("PATCH", path, [{"op": "add", "path": "/spec/conversion", "value": deployed}])
    cluster.run(notes)

    client.create(V2.new("a", annotations={"own": "kept"}, two="text"))

    read = client.get(V3, "a")
    assert read["three"] == "text"
    assert read["metadata"]["annotations"] == {"own": "kept", "last": "three"}
    client.patch(note_crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    eventually(lambda: "three" in client.get(V3, "a"), what="the conversion being put back")
    cluster.stop()
    assert client.request("GET", path)["spec"]["conversion"] == deployed


def test_a_crd_that_does_not_call_the_conversion_is_a_finding(client, note_crd, start):
    client.patch(note_crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    running = start(notes)
    raised(running, "crd-drift", "calls no conversion")

    url = running.thread.call(lambda runtime: runtime.webhook_port.url)
    webhook = {"clientConfig": {"url": f"{url}/convert"}, "conversionReviewVersions": ["v1"]}
    client.patch(note_crd, {"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}})
    raised(running, "crd-drift", "caBundle that does not verify")

    for body in (b"[]", b'{"request": {"uid": "1", "objects": [1], "desiredAPIVersion": "a/v1"}}'):
        request = urllib.request.Request(
            f"{url}/convert", body, {"Content-Type": "application/json"}
        )
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl._create_unverified_context()),
        )
        with pytest.raises(urllib.error.HTTPError) as refusal:
            opener.open(request)
        assert b"not a ConversionReview" in refusal.value.read()


class Progress(Model):
    done: int = 0


class DetailedProgress(Progress):
    detail: str | None = None


class Minutes(Model):
    minutes: int
    note: str | None = None
    tags: dict[str, str] = {}


class Seconds(Model):
    seconds: int
    note: str | None = None
    tags: dict[str, str] = {}


class TimerV1(Resource, api_version=f"{GROUP}/v1", kind="Timer"):
    spec: Minutes
    status: Progress = Progress()


class Timer(Resource, api_version=f"{GROUP}/v2"):
    spec: Seconds
    status: DetailedProgress = DetailedProgress()


class TimerV3(TimerV1, api_version=f"{GROUP}/v3", kind="Timer"):
    pass


def typed_timers(manager):
    for old in (TimerV1, TimerV3):
        manager.add_conversion(
            old,
            Timer,
            up=lambda timer: Timer(spec=Seconds(seconds=timer.spec.minutes * 60)),
            down=lambda timer, old=old: old(spec=Minutes(minutes=timer.spec.seconds // 60)),
        )


def plain(kind):
    return Kind(kind.api_version, kind.kind)


def dict_timers(manager):
    for old in (TimerV1, TimerV3):
        manager.add_conversion(
            plain(old),
            plain(Timer),
            up=lambda obj: {"spec": {"seconds": obj.get("spec", {}).get("minutes", 0) * 60}},
            down=lambda obj: {"spec": {"minutes": obj.get("spec", {}).get("seconds", 0) // 60}},
        )


@pytest.mark.parametrize("timers", [typed_timers, dict_timers])
def test_what_a_conversion_does_not_set_is_carried_over(cluster, client, timers):
    if timers is dict_timers:
        cluster.run(typed_timers)  # which installs the CRD
        cluster.stop()
    cluster.run(timers, restricted=True)
    timer = client.create(Timer.new("a", spec=Seconds(seconds=60, note="kept", tags={"a": "b"})))
    client.patch_status(timer, {"done": 3})

    client.patch(client.get(TimerV1, "a"), {"spec": {"minutes": 2}})

    stored, other = client.get(plain(Timer), "a"), client.get(plain(TimerV3), "a")
    assert stored["spec"] == {"seconds": 120, "note": "kept", "tags": {"a": "b"}}
    assert other["spec"] == {"minutes": 2, "note": "kept", "tags": {"a": "b"}}
    assert stored["status"] == other["status"] == {"done": 3}


def test_with_no_schema_only_top_level_fields_are_carried_over(cluster, client, note_crd):
    def rename(old, new):
        return lambda obj: {"spec": {new: obj.get("spec", {}).get(old)}}

    client.patch(note_crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    cluster.run(lambda m: m.add_conversion(V2, V1, up=rename("b", "a"), down=rename("a", "b")))
    client.patch_status(client.create(V2.new("a", spec={"b": 1})), {"done": 3})

    stored = client.get(V1, "a")
    assert (stored["spec"], stored["status"]) == ({"a": 1}, {"done": 3})


def converted(setup, obj, kind):
    setup(manager := Manager())
    made = Converter(manager.registry.planned_conversions()).convert(obj, kind.api_version)
    return {key: made[key] for key in made.keys() - {"apiVersion", "kind", "metadata"}}


def test_carrying_over_follows_the_target_s_schema_and_what_the_function_chose():
    spec = {"minutes": 1, "note": "old", "tags": {"a": "b"}}
    old = plain(TimerV1).new("a", spec=spec, status={"done": 3})
    assert converted(typed_timers, old, TimerV3) == {"spec": spec, "status": {"done": 3}}
    hub = plain(Timer).new("a", spec={"seconds": 60}, status={"done": 3, "detail": "v2 only"})
    assert converted(typed_timers, hub, TimerV1)["status"] == {"done": 3}

    def choosy(manager):
        made = Timer(spec=Seconds(seconds=1, note=None, tags={"c": "d"}))
        made.status.detail = None
        manager.add_conversion(TimerV1, Timer, up=lambda old: made, down=down)

    chosen = {"spec": {"seconds": 1, "tags": {"c": "d"}}, "status": {"done": 3}}
    assert converted(choosy, old, Timer) == chosen
    with pytest.raises(TypeError, match=r"status\.done has the type integer in the target"):
        converted(choosy, old | {"status": {"done": "3"}}, Timer)


def test_with_no_crd_to_read_all_is_carried_over_but_what_the_function_removed():
    def popping(manager):
        def up(obj):
            return {"spec": {"seconds": obj["spec"].pop("minutes") * 60}}

        manager.add_conversion(plain(TimerV1), plain(Timer), up=up, down=down)

    old = plain(TimerV1).new("a", spec={"minutes": 1, "note": "kept"}, status={"done": 3})
    assert converted(popping, old, Timer) == {
        "spec": {"seconds": 60, "note": "kept"},
        "status": {"done": 3},
    }


def test_the_round_trip_check_counts_what_is_carried_over():
    timer = Timer.new("a", spec=Seconds(seconds=60), status={"done": 3})
    assert_round_trip(typed_timers, timer)
    assert_round_trip(dict_timers, timer.to_object())
    timer.status.detail = "v2 only"
    with pytest.raises(AssertionError, match=r"and back: status\.detail$"):
        assert_round_trip(typed_timers, timer)


def test_the_round_trip_check_names_what_is_lost():
    link = Link.new("a", spec=Address(host="a.com", port=1, secure=True))
    assert_round_trip(setup, link, OldLink.new("b", spec=Url(address="b.com:2")))

    def forgetful(link):
        return OldLink(spec=Url(address=f"{link.spec.host}:{link.spec.port}", secure=False))

    with pytest.raises(AssertionError, match=r"from v2 to v1 and back: spec\.secure$"):
        assert_round_trip(lambda manager: setup(manager, down=forgetful), link)
    with pytest.raises(ValueError, match=r"spec\.port"):
        assert_round_trip(setup, OldLink.new("b", spec=Url(address="b.com")))
    with pytest.raises(TypeError, match="must return a Link, not a OldLink"):
        assert_round_trip(lambda manager: setup(manager, up=lambda old: old), link)


def test_second_registrations_are_conflicts():
    manager = Manager()
    setup(manager)
    setup(manager)
    setup(manager, up=lambda old: old)
    manager.add_conversion(Link, OldLink, up=down, down=up)
    manager.add_validator(Link, do_nothing, path="/convert")

    described = manager.registry.describe()

    assert sorted((each["code"], each["subject"]) for each in described["conflicts"]) == [
        ("conversion-clash", f"Link.{GROUP}"),
        ("conversion-clash", f"Link.{GROUP} v1 and v2"),
        ("duplicate-conversion", f"Link.{GROUP} v1 and v2"),
        ("webhook-path-clash", "/convert"),
    ]
    served = {each["path"]: [h["name"] for h in each["handlers"]] for each in described["webhooks"]}
    assert served == {
        "/convert": ["up", "down"],
        "/validate-versions-example-com-v2-link": ["do_nothing"],
    }
    with pytest.raises(ValueError, match='needs kind="Link"'):
        manager.add_conversion(V1, Link, up=up, down=down)
