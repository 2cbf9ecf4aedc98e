"""The kind. Its CRD is made from these classes."""

from typing import Annotated, Literal

from pilothouse import Column, ListMap, Model, Quantity, Resource, Rule


class Endpoint(Model):
    name: str
    type: Literal["ClusterIP", "NodePort", "LoadBalancer"] = "ClusterIP"


class DatabaseSpec(Model):
    version: Annotated[int, Rule("self == oldSelf", "the version cannot change")] = 17
    storage: Annotated[Quantity, Column("Storage")] = Quantity("1Gi")
    settings: dict[str, str] = {}
    endpoints: Annotated[list[Endpoint], ListMap("name")] = []


class Database(Resource, api_version="data.example.com/v1", short_names=["db"]):
    spec: DatabaseSpec
