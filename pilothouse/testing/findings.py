"""Reads a manager's findings, with the fields that the API's `findings/` gives them."""

import asyncio
from typing import TypedDict

from pilothouse.reports.findings import Finding, FindingCode, groups_of
from pilothouse.reports.records import Identity
from pilothouse.reports.snapshot import ObjectKey
from pilothouse.runtime import ManagerThread

_TIMEOUT = 60


class OpenFinding(TypedDict):
    operator: str
    code: FindingCode
    severity: str
    controller: str | None  # The first of `controllers`.
    controllers: list[str]
    webhook: str
    api_version: str
    kind: str
    namespace: str  # This and `name` are from the first of `objects`.
    name: str
    count: int
    objects: list[ObjectKey]  # Those of `all_objects` that are of `kind`.
    all_objects: list[Identity]
    paths: list[str]
    writers: list[str]
    message: str
    fix: str
    snippet: str
    first_seen: float
    related: list[Identity]


def catch_up(thread: ManagerThread) -> list[Finding]:
    """Have the detectors look at the cluster now, and return what they find."""
    diagnosis, loop = thread.call(lambda runtime: (runtime.diagnosis, asyncio.get_running_loop()))
    return asyncio.run_coroutine_threadsafe(diagnosis.fresh_findings(), loop).result(_TIMEOUT)


def open_findings(thread: ManagerThread) -> list[OpenFinding]:
    return [_present(thread.operator, each) for each in catch_up(thread)]


def _present(operator: str, found: Finding) -> OpenFinding:
    distinct = dict.fromkeys(
        (group["api_version"], group["kind"], *key)
        for group in groups_of(found)
        for key in group["objects"]
    )
    all_objects = [
        Identity(api_version=api_version, kind=kind, namespace=namespace, name=name)
        for api_version, kind, namespace, name in distinct
    ]
    objects = [
        ObjectKey(namespace=each["namespace"], name=each["name"])
        for each in all_objects
        if each["kind"] == found["kind"]
    ]
    return {
        "operator": operator,
        "code": found["code"],
        "severity": found["severity"],
        "controller": next(iter(found["controllers"]), None),
        "controllers": found["controllers"],
        "webhook": found["webhook"],
        "api_version": found["api_version"],
        "kind": found["kind"],
        "namespace": objects[0]["namespace"] if objects else "",
        "name": objects[0]["name"] if objects else "",
        "count": found["count"],
        "objects": objects,
        "all_objects": all_objects,
        "paths": found["paths"],
        "writers": found["writers"],
        "message": found["message"],
        "fix": found["fix"],
        "snippet": found["snippet"],
        "first_seen": found["since"],
        "related": found["related"],
    }
