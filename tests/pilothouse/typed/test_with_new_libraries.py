"""What needs kubernetes 37 or pydantic 2.11, and so is left out of `make test-lowest`."""

import asyncio
import json
from datetime import datetime
from typing import Annotated

import pytest
from kubernetes.client import V1ContainerPort, V1EnvVar, V1JobTemplateSpec, V1PodSpec
from pydantic import ValidationError

from pilothouse import AdmissionRequest, ApiError, Kind, ListMap, Model, Quantity, Resource
from pilothouse.handlers.calls import Handler
from pilothouse.webhook.admission import Admitter
from tests.pilothouse.typed.kinds import GROUP, Gadget, dry_run, mentioning


def test_a_fields_docstring_becomes_its_description():
    _, version = Gadget.crd_parts()
    spec = version["schema"]["openAPIV3Schema"]["properties"]["spec"]
    assert spec["properties"]["text"]["description"] == "What it says."


def test_the_class_and_the_api_server_accept_negative_multiples_of_a_fraction(cluster):
    cluster.run(mentioning(Gadget))
    spec = {"text": "a", "price": -0.57, "step": -7.5}
    stored = cluster.client.create(Gadget.new("below-zero", spec=spec))
    assert (stored.spec.price, stored.spec.step) == (-0.57, -7.5)


class Runner(Resource, api_version=f"{GROUP}/v1"):
    pod: V1PodSpec
    at: datetime | None = None


def test_a_defaulter_changes_only_what_it_sets():
    def default(request, client):
        request.object.pod.containers[0].image = "b"

    container = {"name": "a", "newer": 1, "resources": {"limits": {"cpu": 1}}}
    obj = Runner.as_kind.new(
        "a", pod={"containers": [container]}, at="2026-01-01T00:00:00.123456789Z"
    )
    request = AdmissionRequest(operation="CREATE", object=obj, name="a")
    handlers, kind = [Handler(default, Runner.as_kind)], Runner.as_kind
    decision = asyncio.run(Admitter(None).decide(handlers, kind, request, mutating=True, timeout=9))
    assert decision.patch == [{"op": "add", "path": "/pod/containers/0/image", "value": "b"}]


class BatchSpec(Model):
    job_template: V1JobTemplateSpec
    env: Annotated[list[V1EnvVar], ListMap("name")] = []
    ports: Annotated[list[V1ContainerPort], ListMap("container_port")] = []


class Batch(Resource, api_version=f"{GROUP}/v1"):
    spec: BatchSpec


def test_an_official_model_can_be_a_field(cluster):
    cluster.run(mentioning(Batch))
    container = {"name": "a", "resources": {"limits": {"cpu": 1, "memory": Quantity("1Gi")}}}
    template = {"spec": {"template": {"spec": {"containers": [container]}}}}

    batch = cluster.client.create(Batch.new("one", spec={"jobTemplate": template}))

    (stored,) = batch.spec.job_template.spec.template.spec.containers
    assert stored.resources.limits == {"cpu": "1", "memory": "1Gi"}
    raw = Kind(Batch.api_version, "Batch").new("two", spec={"jobTemplate": template})
    container["fromANewerCluster"] = True
    assert "fromANewerCluster" not in json.dumps(dry_run(cluster, "batches", raw)["spec"])
    assert "fromANewerCluster" in json.dumps(Batch.from_object(raw).to_object())
    # `kubectl apply` keeps the whole CRD in an annotation, which holds 256 KiB.
    assert len(json.dumps(Batch.crd_parts())) < 64 * 1024


@pytest.mark.parametrize(
    ("field", "entry"), [("env", {"name": "a"}), ("ports", {"containerPort": 1})]
)
def test_a_list_of_official_models_can_be_a_list_map(cluster, field, entry):
    cluster.run(mentioning(Batch))
    cluster.client.create(Batch.new("one", spec={"jobTemplate": {}, field: [entry]}))

    twice = {"jobTemplate": {}, field: [entry, entry]}
    with pytest.raises(ValidationError, match="Entries 0 and 1 have the same"):
        Batch.new("two", spec=twice)
    with pytest.raises(ApiError, match="Duplicate value"):
        dry_run(cluster, "batches", Batch.as_kind.new("two", spec=twice))
