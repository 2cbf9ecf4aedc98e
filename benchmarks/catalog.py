"""An operator with 50,000 objects of mixed health, for timing the Objects page."""

import random
import time
from typing import Any

from django.db import connection, transaction

from controllers_app.ingest.health import upsert_health
from pilothouse.reports.health import Health, HealthRecord
from tests.support import factories

OBJECTS = 50_000
_NAMESPACES = 60
# Each kind's controller. A kind with no controller is observed.
_CONTROLLERS = {f"Shelf{n}": f"shelf{n}" for n in range(12)} | {f"Crate{n}": "" for n in range(8)}
_SHARES: dict[Health, int] = {"healthy": 85, "progressing": 8, "degraded": 5, "terminating": 2}


class Catalog:
    def __init__(self) -> None:
        began = time.time() - 60
        self._reporter = factories.Reporter(
            "catalog",
            data_folder="catalog",
            on=factories.cluster("east"),
            controllers=[
                factories.controller(name, kind=kind) for kind, name in _CONTROLLERS.items() if name
            ],
            judged=[
                factories.judged(name, kind=kind, since=began + number)
                for number, (kind, name) in enumerate(_CONTROLLERS.items())
            ],
        )
        chance = random.Random(0)
        with transaction.atomic():
            upsert_health(self._reporter.operator_id, [_record(n, chance) for n in range(OBJECTS)])
        if connection.vendor == "postgresql":  # Autovacuum would soon do this.
            with connection.cursor() as cursor:
                cursor.execute("VACUUM ANALYZE controllers_app_trackedobject")

    def report(self, *, is_leading: bool) -> None:
        """Keep its manager alive. While it does not lead, every object's health is unknown."""
        self._reporter.report(leader=is_leading)


def _record(number: int, chance: random.Random) -> HealthRecord:
    kind = chance.choice(list(_CONTROLLERS))
    (health,) = chance.choices(list(_SHARES), list(_SHARES.values()))
    key = {"namespace": f"team-{chance.randrange(_NAMESPACES)}", "name": f"{kind.lower()}-{number}"}
    children = [{"api_version": "v1", "kind": each, **key} for each in ("Service", "ConfigMap")]
    wrote = [
        {
            **each,
            "verb": "apply",
            "paths": ["spec.ports", "data.url"],
            "changed": True,
            "run_at": time.time(),
        }
        for each in children
    ]
    edit = {"at": time.time(), "writer": "helm", "paths": ["spec.size"], "runs": 1, "wrote": wrote}
    facts: Any = {
        "last_edit": edit,
        "unasked": wrote,
        "children": [[each, None] for each in children],
        "failures": [],
        "revision": "1",
    }
    reason = factories.reason(health=health, message="Ready is False: no replica is available.")
    record: HealthRecord = factories.health(
        health,
        controller=_CONTROLLERS[kind],
        kind=kind,
        reasons=[] if health == "healthy" else [reason],
        facts=facts if _CONTROLLERS[kind] else None,
        **key,
    )
    return record
