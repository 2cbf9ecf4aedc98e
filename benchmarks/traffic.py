"""Made-up history with the lopsidedness of a real one, the same at every run.

A few controllers, namespaces and objects have most of the records. One object is in a hot loop, and
one run in 200 fails.
"""

import random
import uuid
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from pilothouse.reports.records import (
    FAILURES,
    AdmissionRecord,
    Identity,
    LogLine,
    Outcome,
    ReconcileRecord,
    Trigger,
    Write,
)

API_VERSION = "example.com/v1"
KINDS = [
    *("Widget", "Gadget", "Database", "Backup", "Certificate", "Route"),
    *("Tenant", "Quota", "Bucket", "Topic", "Cache", "Release"),
]
OBJECTS = 20_000
NAMESPACES = 60
HOT_SHARE = 0.1

_OUTCOMES: dict[Outcome, float] = {
    "success": 90,
    "requeue": 8,
    "stale": 1,
    "gone": 0.5,
    "error": 0.48,
    "timeout": 0.015,
    "terminal": 0.005,
}
_TRACEBACK = "Traceback (most recent call last):\n" + 8 * (
    '  File "/app/operator/children.py", line 88, in reconcile\n'
    "    await client.apply(child, owner=parent)\n"
)


class Subject(NamedTuple):
    identity: Identity
    uid: str


def webhook_path(kind: str) -> str:
    return f"/validate-example-com-v1-{kind.lower()}"


class Traffic:
    def __init__(self) -> None:
        self._random = random.Random(0)
        kinds, teams = self._lopsided(len(KINDS)), self._lopsided(NAMESPACES)
        self._subjects = [self._subject(n, KINDS[next(kinds)], next(teams)) for n in range(OBJECTS)]
        self._users = self._lopsided(30)
        self._outcomes = list(_OUTCOMES), list(accumulate(_OUTCOMES.values()))
        self.hot, self.quiet = self._subjects[0].identity, self._subjects[-1].identity

    def reconcile(self, at: float) -> ReconcileRecord:
        identity, uid = self._pick()
        outcome = self._random.choices(self._outcomes[0], cum_weights=self._outcomes[1])[0]
        failed = outcome in FAILURES
        trigger: Trigger = {
            **identity,
            "type": "updated",
            "paths": ["metadata.generation", "spec.replicas"],
            "paths_omitted": 0,
            "writer": "kubectl-client-side-apply",
            "own_write": False,
        }
        write: Write = {
            **identity,
            "verb": "patch_status",
            "paths": ["status.observedGeneration", "status.conditions"],
            "paths_omitted": 0,
            "status": 200,
            "changed": True,
            "warnings": [],
        }
        child: Write = {**write, "api_version": "v1", "kind": "ConfigMap", "verb": "apply"}
        writes = [write, child] if self._random.random() < 0.2 else [write]
        message = f"Scaled {identity['name']} to {self._random.randrange(10)} replicas"
        line: LogLine = {"at": at, "level": "INFO", "logger": "shop.scaling", "message": message}
        return {
            **identity,
            "type": "reconcile",
            "controller": identity["kind"].lower(),
            "uid": uid,
            "started_at": at,
            "queued_ms": self._random.expovariate(1),
            "duration_ms": self._random.expovariate(1 / 20),
            "attempt": 1,
            "outcome": outcome,
            "error": f"ConnectionError: {identity['name']} refused to connect" if failed else "",
            "traceback": _TRACEBACK if failed else "",
            "next_at": at + 300 if outcome == "requeue" else None,
            "triggers": [trigger],
            "triggers_omitted": 0,
            "writes": [] if failed else writes,
            "writes_omitted": 0,
            "logs": [line] if self._random.random() < 0.5 else [],
            "logs_omitted": 0,
            "tasks": [],
            "tasks_omitted": 0,
            "absent": False,
            "panicked": False,
            "waiting": False,
            "still_failing": "",
            "origin": "edit",
            "leading_since": None,
            "trace_id": None,
        }

    def admission(self, at: float) -> AdmissionRecord:
        identity, uid = self._pick()
        allowed = self._random.random() > 0.005
        return {
            **identity,
            "type": "admission",
            "path": webhook_path(identity["kind"]),
            "operation": "CREATE" if self._random.random() < 0.1 else "UPDATE",
            "uid": uid,
            "user": f"deployer-{next(self._users)}",
            "dry_run": False,
            "started_at": at,
            "duration_ms": self._random.expovariate(1),
            "allowed": allowed,
            "code": 200 if allowed else 422,
            "message": "" if allowed else "spec.replicas: Invalid value: at most 10",
            "paths": [],
            "paths_omitted": 0,
            "warnings": [],
            "subresource": "",
            "part": None,
            "parts": None,
            "denied": False,
            "trace_id": None,
        }

    def _pick(self) -> Subject:
        hot = self._random.random() < HOT_SHARE
        return self._subjects[0 if hot else self._random.randrange(OBJECTS)]

    def _subject(self, number: int, kind: str, team: int) -> Subject:
        identity = Identity(
            api_version=API_VERSION,
            kind=kind,
            namespace=f"team-{team}",
            name=f"{kind.lower()}-{number}",
        )
        return Subject(identity, str(uuid.UUID(int=self._random.getrandbits(128))))

    def _lopsided(self, count: int) -> Iterator[int]:
        """Numbers below `count`: 0 comes twice as often as 1, and three times as often as 2."""
        weights = list(accumulate(1 / rank for rank in range(1, count + 1)))
        while True:
            yield from self._random.choices(range(count), cum_weights=weights, k=1000)
