"""The objects of a finding, and the compact form in which `Finding.groups` stores them."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from pilothouse.reports import findings as wire
from pilothouse.reports.records import Identity


class Member(NamedTuple):
    """One object of a finding, under one controller.

    If several controllers fail on the same object, each of them has a member for it.
    """

    controller: str  # The controller's key. It is empty for an observed object.
    api_version: str
    kind: str
    key: str  # "namespace/name"

    @property
    def group_kind(self) -> tuple[str, str]:
        return self.api_version.rpartition("/")[0], self.kind

    @property
    def identity(self) -> Identity:
        namespace, _, name = self.key.partition("/")
        return Identity(
            api_version=self.api_version, kind=self.kind, namespace=namespace, name=name
        )


class StoredGroup(TypedDict):
    controller: str
    api_version: str
    kind: str
    keys: list[str]
    has_left: bool  # Whether these objects have left the finding.


def members_of(report: wire.Finding) -> list[Member]:
    return [
        Member(group["controller"], group["api_version"], group["kind"], f"{namespace}/{name}")
        for group in wire.groups_of(report)
        for namespace, name in group["objects"]
    ]


def distinct_objects(members: Iterable[Member]) -> list[Member]:
    """Return one member for each object."""
    first: dict[object, Member] = {}
    for each in members:
        first.setdefault((each.group_kind, each.key), each)
    return list(first.values())


def pack(members: Iterable[Member], *, has_left: bool = False) -> list[StoredGroup]:
    keys: dict[tuple[str, str, str], list[str]] = {}
    for each in members:
        keys.setdefault((each.controller, each.api_version, each.kind), []).append(each.key)
    return [
        StoredGroup(controller=name, api_version=version, kind=kind, keys=own, has_left=has_left)
        for (name, version, kind), own in keys.items()
    ]


def unpack(groups: Iterable[StoredGroup]) -> list[Member]:
    return [
        Member(group["controller"], group["api_version"], group["kind"], key)
        for group in groups
        for key in group["keys"]
    ]
