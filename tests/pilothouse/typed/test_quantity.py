"""`Quantity` as a value, as a field, and inside the objects that a client writes."""

import copy
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import Field

from pilothouse import ApiError, DoesNotFit, Kind, Model, Quantity
from tests.pilothouse.typed.kinds import Gadget, GadgetSpec, mentioning

Quota = Kind("v1", "ResourceQuota")


@pytest.mark.parametrize(
    ("given", "amount"),
    [
        ("500m", "0.5"),
        ("1.5Ki", "1536"),
        (2, "2"),
        ("1e3", "1000"),
        ("1E", "1000000000000000000"),
        ("-.5k", "-500"),
        (Decimal("2.50"), "2.5"),
        ("9" * 60 + "e99", "9" * 60 + "0" * 99),
    ],
)
def test_a_quantity_has_an_amount_and_keeps_its_spelling(given, amount):
    assert (str(Quantity(given).amount), str(Quantity(given))) == (amount, str(given))


def test_quantities_compare_by_amount():
    assert Quantity("1Gi") == Quantity("1024Mi") == "1048576Ki"
    assert Quantity("999m") < Quantity(1) <= "1000m" < Quantity("1G") < Quantity("1Gi")
    assert len({Quantity("1k"), Quantity("1e3"), Quantity(1000), 1000}) == 1
    assert Quantity(1) not in ("one", None, True, Quantity("1m"))
    assert not Quantity("0Gi")
    assert copy.deepcopy(Quantity("1024Mi")).spelling == "1024Mi"


@pytest.mark.parametrize(
    "given", ["", "1GB", "1 Gi", "1e1.5", "1e999999999", "1" * 65, 2**63, Decimal("NaN")]
)
def test_what_is_no_quantity_is_refused(given):
    with pytest.raises(ValueError, match="A quantity"):
        Quantity(given)


def test_a_float_is_refused_because_the_api_server_refuses_it():
    with pytest.raises(TypeError, match="and not a float"):
        Quantity(0.5)


@pytest.mark.parametrize(
    ("limit", "default", "cause"),
    [
        (Field(ge=0.5), 1, "`ge` must be a quantity"),
        (Field(multiple_of=2), 2, "no `multiple_of`"),
        (Field(ge="1Gi"), "1Mi", "default does not fit"),
        (Field(), "lots", "default does not fit"),
    ],
)
def test_a_bad_limit_or_default_is_refused_as_the_class_is_made(limit, default, cause):
    with pytest.raises(TypeError, match=rf"^Spec\.size: .*{cause}"):

        class Spec(Model):
            size: Annotated[Quantity, limit] = default


def test_a_field_is_written_as_it_was_read():
    spec = {"text": "a", "cpu": 2, "quotas": {"a": "1024Mi", "b": "2"}}
    obj = Gadget.as_kind.new("blue", spec=spec)
    gadget = Gadget.from_object(obj)
    assert repr(gadget.to_object()["spec"]) == repr(spec)
    assert repr(gadget.spec.model_dump(mode="json", exclude_unset=True)) == repr(spec)
    assert repr(gadget.spec.storage) == "Quantity('1Gi')"  # The default is a plain string.


def test_a_misfit_shows_no_value_and_can_be_read_unchecked():
    obj = Gadget.as_kind.new("blue", spec={"text": "a", "cpu": "hunter2"})
    with pytest.raises(DoesNotFit, match=r"spec\.cpu: A quantity should be") as misfit:
        Gadget.from_object(obj)
    assert "hunter2" not in str(misfit.value)

    spec = Gadget.from_object(obj, checked=False).spec
    assert (spec.cpu, spec.storage.amount) == ("hunter2", 2**30)


def test_the_amount_is_the_one_that_the_api_server_reads(client):
    spellings = ["1024Mi", "1.5Gi", "0.1Ki", "5.", "+.5", "1e3", "1E-2", "2E", "1500u", "007", 2]
    spellings += ["1e-12", "1.0000000001", "9Ei", "9223372036854775807k"]
    for spelling in spellings:
        # The server rounds most quantities up to 1m, but it leaves a volume's `sizeLimit` alone.
        volume = {"name": "a", "emptyDir": {"sizeLimit": Quantity(spelling)}}
        pod = {"containers": [{"name": "a", "image": "a"}], "volumes": [volume]}
        stored = client.apply(Kind("v1", "PodTemplate").new("a", template={"spec": pod}))
        canonical = stored["template"]["spec"]["volumes"][0]["emptyDir"]["sizeLimit"]
        assert Quantity(canonical) == Quantity(spelling)


def test_a_rule_compares_amounts_of_strings_and_whole_numbers(cluster, client):
    cluster.run(mentioning(Gadget))
    gadget = client.create(Gadget.new("blue", spec=GadgetSpec(text="a", storage="900Mi")))

    assert client.patch(gadget, {"spec": {"storage": Quantity(2**30)}}).spec.storage == "1Gi"
    with pytest.raises(ApiError, match="only grows"):
        client.patch(gadget, {"spec": {"storage": Quantity("1G")}})


def test_a_child_whose_quantity_the_server_respells_is_no_loop_and_no_finding(cluster, client):
    async def reconcile(request, client):
        gadget = await client.get(Gadget, request.name, request.namespace)
        quota = Quota.new(request.name, request.namespace, spec={"hard": gadget.spec.quotas})
        await client.apply(quota, owner=gadget)
        await client.get(Quota, request.name, request.namespace)
        await client.patch_status(gadget, {"used": gadget.spec.quotas["memory"]})

    cluster.run(lambda manager: manager.add_controller("a", reconcile, kind=Gadget, owns=[Quota]))
    quotas = {"memory": "1024Mi", "cpu": 2, "requests.storage": "5.Gi"}
    gadget = client.create(Gadget.new("blue", spec=GadgetSpec(text="a", quotas=quotas)))
    cluster.assert_idempotent()

    stored = client.get(Quota, "blue")["spec"]["hard"]
    assert (stored["memory"], stored["cpu"]) == ("1Gi", "2")
    assert str(client.get(Gadget, gadget.metadata.name).status.used) == "1024Mi"
    assert cluster.findings == []
