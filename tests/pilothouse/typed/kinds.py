"""Classes that use all that a CRD can say."""

from datetime import date, datetime
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints

from pilothouse import Column, Condition, ListMap, Model, Quantity, Resource, Rule

GROUP = "typed.example.com"


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


class Port(Model):
    number: Annotated[int, Field(gt=0, lt=100)]
    name: Annotated[str, StringConstraints(pattern="^[a-z]+$", max_length=4)] | None = None


class Limits(Model):
    burst: Annotated[int, Field(multiple_of=5)] = 10
    ratio: Annotated[float, Field(ge=0, le=1)] = 0.5


class Route(Model):
    host_name: str
    protocol: Literal["TCP", "UDP"] = "TCP"
    weight: int | None = None


Routes = Annotated[list[Route], ListMap("host_name", "protocol")]
ONLY_GROWS = Rule("quantity(string(self)).compareTo(quantity(string(oldSelf))) >= 0", "only grows")


class GadgetSpec(Model):
    """What is wanted."""

    text: Annotated[str, Field(min_length=1, max_length=5)]
    """What it says."""
    replicas: Annotated[int, Field(ge=0, le=10), Column("Replicas")] = 1
    tls_secret: str | None = None
    retries: int | None = 3
    enabled: bool = True
    mode: Literal["fast", "slow"] = "fast"
    level: Literal[1, 2] | None = None
    colour: Colour = Colour.RED
    shade: Colour | None = Colour.RED
    levels: list[Literal[1, 2] | None] = []
    price: Annotated[float, Field(multiple_of=0.01)] = 1.0
    step: Annotated[float, Field(multiple_of=2.5)] | None = None
    share: Annotated[float, Field(ge=0.5, lt=1.5)] | None = None
    offset: Annotated[float, Field(gt=-1.5, le=-0.5)] | None = None
    huge: Annotated[int, Field(le=2**63 - 2)] = 0
    ports: Annotated[list[Port], Field(max_length=2)] = []
    tags: set[str] = set()
    gaps: list[int | None] = []
    weights: Annotated[dict[str, int], Field(max_length=2)] = {}
    by_name: dict[str, Port] = {}
    limits: Limits = Limits()
    target: int | str | None = None
    anything: Any = None
    settings: dict[str, Any] = {}
    at: datetime | None = None
    day: date | None = None
    node_address: Annotated[str | None, Field(alias="node-address")] = None
    routes: Routes = []
    spares: Annotated[list[Route] | None, ListMap("hostName"), Field(max_length=2)] = None
    zones: dict[str, Routes] = {}
    storage: Annotated[Quantity, Column("Storage"), ONLY_GROWS] = "1Gi"
    cpu: Annotated[Quantity | None, Field(gt=0, le=Quantity("1Ki"))] = None
    quotas: dict[str, Quantity] = {}


class GadgetStatus(Model):
    seen: int | None = None
    used: Quantity | None = None
    conditions: Annotated[list[Condition], Column("Ready")] = []


class Gadget(Resource, api_version=f"{GROUP}/v1", short_names=["gd"], categories=["toys"]):
    spec: GadgetSpec
    host: Annotated[str, Rule("self == oldSelf", "host cannot change")] = "localhost"
    status: GadgetStatus = GadgetStatus()


def mentioning(*classes):
    """A `setup` that only has these classes' CRDs installed."""

    def setup(manager):
        for each in classes:
            manager.allow(each, "get")

    return setup


def dry_run(cluster, plural, obj):
    path = f"/apis/{GROUP}/v1/namespaces/{cluster.namespace}/{plural}?dryRun=All"
    return cluster.client.request("POST", path, obj)
