"""`ListMap`: what a class refuses, and how the real API server merges the entries."""

from typing import Annotated, Any

import pytest
from pydantic import ValidationError, create_model

from pilothouse import Condition, DoesNotFit, ListMap, Model
from pilothouse.client.blocking import connect
from pilothouse.kube.applying import is_applied
from tests.pilothouse.typed.kinds import Gadget, GadgetSpec, Port, Route, mentioning


class Entry(Model):
    name: str
    port: Port
    anything: Any
    optional: str | None = None
    nullable: str | None = "a"


@pytest.mark.parametrize(
    ("annotation", "keys", "cause"),
    [
        (Entry, ["name"], "goes on a list of models"),
        (list[str], ["name"], "goes on a list of models"),
        (dict[str, Entry], ["name"], "goes on a list of models"),
        (list[Entry | None], ["name"], "cannot be None"),
        (list[Entry], [], "at least one key"),
        (list[Entry], ["nme"], "'nme' is not a field of Entry. It has: name, port"),
        (list[Entry], [("name", "port")], "is not a field of Entry"),
        (list[Entry], ["port"], "Entry.port must be a string, a number or a boolean"),
        (list[Entry], ["anything"], "Entry.anything must be a string, a number or a boolean"),
        (list[Entry], ["optional"], "Entry.optional must be required, or have a default"),
        (list[Entry], ["nullable"], r"Entry.nullable cannot have `\| None`"),
        (list[Route], ["host_name", "hostName"], "the same key twice"),
        (list[Condition], ["status"], "already merged by type"),
    ],
)
def test_a_list_map_that_a_crd_cannot_have_is_refused_as_the_class_is_made(annotation, keys, cause):
    with pytest.raises(TypeError, match=rf"^Spec\.odd_one: .*{cause}"):
        create_model("Spec", __base__=Model, odd_one=(Annotated[annotation, ListMap(*keys)], []))


def test_a_repeated_key_is_refused_by_position_and_with_no_value():
    twice = [{"hostName": "hunter2"}, {"hostName": "b"}, {"hostName": "hunter2", "protocol": "TCP"}]
    obj = Gadget.as_kind.new("blue", spec={"text": "a", "zones": {"east": twice}})
    with pytest.raises(DoesNotFit) as misfit:
        Gadget.from_object(obj)
    assert misfit.value.faults == {
        "spec.zones.east": "Entries 0 and 2 have the same host_name and protocol"
    }
    assert "hunter2" not in str(misfit.value)
    assert Gadget.from_object(obj, checked=False).spec.zones["east"][2].host_name == "hunter2"

    spec = GadgetSpec(text="a", spares=None)
    with pytest.raises(ValidationError, match="Entries 0 and 2"):
        spec.routes = twice
    assert spec.routes == []


@pytest.fixture
def other_client(cluster):
    """A second field manager. The first is `client`, whose name is "test"."""
    cluster.run(mentioning(Gadget))
    with connect(cluster._config, "other") as client:
        yield client


def with_routes(*routes):
    return Gadget.new("blue", spec=GadgetSpec(text="a", routes=list(routes)))


def routes_of(gadget):
    return {(each.host_name, each.protocol): each.weight for each in gadget.spec.routes}


def test_each_writer_keeps_its_own_entries(client, other_client):
    client.apply(with_routes(Route(host_name="a", weight=1)))
    both = other_client.apply(with_routes(Route(host_name="a", protocol="UDP", weight=2)))
    assert routes_of(both) == {("a", "TCP"): 1, ("a", "UDP"): 2}

    assert routes_of(client.apply(with_routes())) == {("a", "UDP"): 2}


def test_an_entry_whose_key_was_not_set_is_the_entry_with_the_default(client, other_client):
    client.apply(with_routes(Route(host_name="a")))
    shared = other_client.apply(with_routes(Route(host_name="a", protocol="TCP", weight=2)))
    assert [each.weight for each in shared.spec.routes] == [2]


def test_an_apply_is_skipped_only_if_its_own_entries_are_as_it_left_them(client, other_client):
    mine = with_routes(Route(host_name="a", weight=1))
    client.apply(mine)
    stored = other_client.apply(with_routes(Route(host_name="b"))).to_object()

    assert is_applied(mine.to_object(), stored, "test")
    assert client.apply(mine).metadata.resource_version == stored["metadata"]["resourceVersion"]
    for routes in (
        [],
        [Route(host_name="a")],
        [Route(host_name="a", weight=2)],
        [Route(host_name="a", protocol="UDP", weight=1)],
        [Route(host_name="a", weight=1), Route(host_name="b")],
    ):
        assert not is_applied(with_routes(*routes).to_object(), stored, "test")
