"""Defining classes, and using them with no cluster."""

import re
import subprocess
import sys
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Generic, Literal, TypeVar

import pytest
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    ValidationError,
    create_model,
    field_validator,
)

from pilothouse import (
    Column,
    DoesNotFit,
    Kind,
    Manager,
    Model,
    Resource,
    set_controller_reference,
)
from pilothouse.client.forms import to_json
from pilothouse.inputs.errors import StartupError
from pilothouse.registry.crds import crds_of
from pilothouse.testing import admit
from tests.pilothouse.typed.kinds import GROUP, Gadget, GadgetSpec, Port, mentioning


class Plain(BaseModel):
    size: int


class V1Plain:
    __module__ = "kubernetes.client.models.v1_plain"


def gadget(**spec):
    return Kind(Gadget.api_version, "Gadget").new("blue", "prod", spec=spec)


@pytest.mark.parametrize(
    ("annotation", "default", "cause"),
    [
        (Decimal, ..., "no type for decimal.Decimal"),
        (timedelta, ..., "no type for datetime.timedelta"),
        (tuple[int, str], ..., "no type for tuple"),
        (dict[int, str], ..., "no type for dict"),
        (list[list[bytes]], ..., "no type for bytes"),
        (Port | str, ..., "only unions"),
        (Literal["a", 1], ..., "all strings, or all whole numbers"),
        (set[Port], ..., "a set holds only"),
        (V1Plain, ..., "V1Plain can be a field only with kubernetes 37 or newer"),
        (str, Field(default_factory=lambda fields: fields["name"]), "must be a constant"),
        (Plain, ..., "must derive from pilothouse.Model"),
        (Annotated[str, AfterValidator(str.lower)], ..., "cannot run AfterValidator"),
        (Annotated[datetime, Field(gt=datetime.now(UTC))], ..., "no `gt`"),
        (list[Annotated[int, Column("N")]], ..., "inside a list"),
        (str, Field(default_factory=lambda: uuid.uuid4().hex), "must be a constant"),
        (str, None, r"needs `\| None`"),
        (Annotated[int, Field(ge=1)], 0, "default does not fit"),
    ],
)
def test_what_a_crd_cannot_say_is_refused_as_the_class_is_made(annotation, default, cause):
    with pytest.raises(TypeError, match=rf"^Spec\.odd_one: .*{cause}"):
        create_model("Spec", __base__=Model, odd_one=(annotation, default))


def test_recursion_validators_and_a_required_status_are_refused():
    with pytest.raises(TypeError, match=r"Tree\.children: Tree holds itself"):

        class Tree(Model):
            children: list["Tree"] = []

    with pytest.raises(TypeError, match=r"Checked\.size: the API server cannot run even"):

        class Checked(Model):
            size: int

            @field_validator("size")
            @classmethod
            def even(cls, value):
                return value

    with pytest.raises(TypeError, match=r"Strict\.status: .*give it a default"):

        class Strict(Resource, api_version="example.com/v1"):
            status: Port


def test_a_misspelt_field_or_a_wrong_value_is_refused_where_it_is_written():
    spec = GadgetSpec(text="a")
    with pytest.raises(TypeError, match="GadgetSpec has no field 'replica'"):
        GadgetSpec(text="a", replica=2)
    with pytest.raises(TypeError, match="GadgetSpec has no field 'replica'"):
        spec.replica = 2
    with pytest.raises(ValidationError, match="less than or equal to 10"):
        spec.replicas = 11
    with pytest.raises(ValidationError, match="valid datetime"):
        spec.at = datetime(2026, 1, 1)  # noqa: DTZ001


def test_only_what_was_set_or_changed_is_written():
    made = Gadget.new("blue", spec=GadgetSpec(text="a", replicas=1, tls_secret=None, retries=None))
    assert made.to_object() == {
        "apiVersion": f"{GROUP}/v1",
        "kind": "Gadget",
        "metadata": {"name": "blue"},
        "spec": {"text": "a", "replicas": 1, "retries": None},
    }

    made.spec.limits.burst = 5
    made.spec.tags.add("x")
    made.metadata.labels["a"] = "b"
    written = made.to_object()
    assert (written["spec"]["limits"], written["spec"]["tags"]) == ({"burst": 5}, ["x"])
    assert written["metadata"]["labels"] == {"a": "b"}
    assert GadgetSpec(text="a").tags == set()


def test_in_a_patch_a_none_deletes_also_in_a_dict_of_models():
    spec = GadgetSpec(text="a", by_name={"x": Port(number=1, name=None)})
    assert to_json(spec, as_patch=True)["byName"] == {"x": {"number": 1, "name": None}}
    assert to_json(spec)["byName"] == {"x": {"number": 1}}


def test_unknown_fields_survive_at_any_depth():
    obj = gadget(text="a", newer={"a": None}, ports=[{"number": 1, "protocol": "UDP"}]) | {"x": 1}
    obj["metadata"]["managedFields"] = [{"manager": "m"}]
    read = Gadget.from_object(obj)
    read.spec.text = "a"
    assert read.to_object() == obj


def test_a_dict_that_stands_for_a_model_takes_either_spelling_and_no_typo():
    made = Gadget.new("a", spec={"text": "a", "tls_secret": "s", "byName": {"x": {"number": 1}}})
    assert made.to_object()["spec"]["tlsSecret"] == "s"
    assert Gadget(spec=made.spec.model_dump()).spec.tls_secret == "s"
    assert GadgetSpec.model_validate(made.spec.model_dump()).tls_secret == "s"
    assert made.spec.model_copy(update={"tlsSecret": "t"}).tls_secret == "t"
    with pytest.raises(TypeError, match="Port has no field 'nmber'"):
        made.spec = {"text": "a", "ports": [{"nmber": 1}]}
    with pytest.raises(TypeError, match="GadgetSpec has no field 'txt'"):
        made.spec.model_copy(update={"txt": "b"})


class Early(Resource, api_version=f"{GROUP}/v1"):
    first_part: "Late | None" = None


class Late(Model):
    k8s_version: str = ""
    from_: str = ""


def test_a_class_may_name_a_later_one_and_names_keep_their_digits():
    made = Early.new("a", first_part=Late(k8s_version="1", from_="b"))
    assert made.to_object()["firstPart"] == {"k8sVersion": "1", "from": "b"}
    with pytest.raises(TypeError, match=r"Twice\.aB: another field is also aB"):
        create_model("Twice", __base__=Model, a_b=(int, 0), aB=(int, 0))


class TooEarly(Model):
    part: "TooLate | None" = None
    size: Annotated[int, Field(ge=1)] = 0


class TooLate(Model):
    pass


def test_a_class_that_names_a_later_one_is_refused_at_each_use():
    for _ in range(2):
        with pytest.raises(TypeError, match=r"TooEarly\.size: its default does not fit"):
            TooEarly()


def test_a_dump_has_the_names_of_the_cluster_unless_told_otherwise():
    late = Late(k8s_version="1")
    assert late.model_dump() == {"k8sVersion": "1", "from": ""}
    assert late.model_dump_json() == '{"k8sVersion":"1","from":""}'
    assert late.model_dump(by_alias=False) == {"k8s_version": "1", "from_": ""}


def test_properties_generics_and_enum_members_work_as_in_any_class():
    T = TypeVar("T")
    Phase = StrEnum("Phase", ["on", "off"])

    class Box(Model, Generic[T]):
        value: T
        phase: Literal[Phase.on] = Phase.on

        @cached_property
        def twice(self):
            return self.value * 2

        @property
        def half(self):
            return self.value // 2

        @half.setter
        def half(self, half):
            self.value = half * 2

    box = Box[int](value=1, phase="on")
    assert (box.twice, box.phase) == (2, Phase.on)
    box.half = 4
    assert (box.twice, box.model_dump(mode="json")) == (16, {"value": 8, "phase": "on"})


def test_a_misfit_names_its_fields_and_no_value():
    with pytest.raises(DoesNotFit) as misfit:
        Gadget.from_object(gadget(text="hunter2", ports=[{}], target=["hunter2"]))
    assert list(misfit.value.faults) == ["spec.text", "spec.ports[0].number", "spec.target"]
    assert "Gadget prod/blue" in str(misfit.value)
    assert "hunter2" not in str(misfit.value)


def test_a_defaulter_can_fill_a_required_field_and_a_crash_on_a_misfit_blames_the_object():
    async def default(request, client):
        spec = request.object.spec
        spec.text = spec.text or "none"
        spec.tls_secret = f"tls-{spec.replicas + 1}"

    filled = admit(default, Gadget.from_object(gadget(), checked=False))
    assert {each["path"] for each in filled.patch} == {"/spec/text", "/spec/tlsSecret"}

    refused = admit(default, Gadget.from_object(gadget(text="a", replicas="1"), checked=False))
    assert (refused.code, refused.fields) == (422, ["spec.replicas"])


def test_an_instance_can_own_and_be_owned():
    owner = Gadget.new("a", "prod", metadata={"uid": "1"}, spec={"text": "a"})
    child = Gadget.new("b", "prod", spec={"text": "b"})
    set_controller_reference(owner, child)
    assert [each["uid"] for each in child.to_object()["metadata"]["ownerReferences"]] == ["1"]


def crds(*classes):
    mentioning(*classes)(manager := Manager())
    return crds_of(manager.registry)


def test_only_an_operator_s_own_kinds_get_a_crd():
    class Job(Resource, api_version="batch/v1"):
        pass

    class Certificate(Resource, api_version="cert-manager.io/v1", crd=False):
        pass

    class Zone(Resource, api_version="example.com/v1", plural="zonen", namespaced=False):
        pass

    (crd,) = crds(Job, Certificate, Zone, Zone)
    assert (crd["metadata"]["name"], crd["spec"]["scope"]) == ("zonen.example.com", "Cluster")


def test_classes_that_disagree_on_a_kind_are_named():
    class Other(Resource, api_version=f"{GROUP}/v1", kind="Gadget"):
        pass

    class Next(Resource, api_version=f"{GROUP}/v2", kind="Gadget"):
        pass

    with pytest.raises(StartupError, match="Two classes differ on Gadget"):
        crds(Gadget, Other)
    with pytest.raises(StartupError, match=r"Gadget and Next .* need `add_conversion`"):
        crds(Gadget, Next)


def test_an_operator_on_dicts_never_imports_pydantic(cluster):
    script = """
import sys
from examples.widget.main import setup
from pilothouse import Manager
from pilothouse.cli import no_dashboard
from pilothouse.inputs.address import Address
from pilothouse.kube.config import ClusterConfig
from pilothouse.runtime import ManagerThread, Options
from pilothouse.testing import eventually

setup(manager := Manager())
options = Options(cluster=ClusterConfig.load(sys.argv[1]), webhook_listen=Address("127.0.0.1", 0))
thread = ManagerThread(manager, options, print)
thread.start()
eventually(lambda: thread.snapshot()["cluster"]["reachable"])
print(*sys.modules)
"""
    command = [sys.executable, "-c", script, cluster.kubeconfig]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "pilothouse.runtime.runtime" in modules
    assert re.findall(r"\bpydantic\S*", modules) == []
