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
from tests.support.findings import QUICK, raised, resolved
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
    running = start(setup, thresholds=QUICK, install_webhooks=True)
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
    running = start(notes, thresholds=QUICK)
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


def test_the_round_trip_check_names_what_is_lost():
    link = Link.new("a", spec=Address(host="a.com", port=1, secure=True))
    assert_round_trip(setup, link, OldLink.new("b", spec=Url(address="b.com:2")))

    def forgetful(link):
        return OldLink(spec=Url(address=f"{link.spec.host}:{link.spec.port}"))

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
