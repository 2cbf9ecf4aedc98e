"""Fill the tables of objects from each object's last run, and from the newest runs of all."""

from collections.abc import Iterator
from typing import Any

from django.db import migrations
from django.db.models import Max

_CHUNK = 500
_NEWEST = 20_000
_IDENTITY = ("api_version", "kind", "namespace", "name")
_FAILING, _WELL, _DELETED, _ABSENT = 0, 1, 3, 4


def fill(apps: Any, schema_editor: object) -> None:
    runs, reconciled, related = (
        apps.get_model("controllers_app", name).objects
        for name in ("Reconcile", "ReconciledObject", "RelatedObject")
    )
    groups = runs.order_by().values("controller", "namespace", "name").annotate(last=Max("id"))
    last = set(groups.values_list("last", flat=True))
    ids = sorted({*last, *runs.values_list("id", flat=True)[:_NEWEST]}, reverse=True)
    for start in range(0, len(ids), _CHUNK):
        chunk = runs.filter(pk__in=ids[start : start + _CHUNK]).defer("logs", "traceback", "tasks")
        reconciled.bulk_create(
            (reconciled.model(**_standing(run)) for run in chunk if run.pk in last),
            ignore_conflicts=True,
        )
        # Newest first, so the row that is kept is that of the latest write.
        links = (related.model(**link) for run in chunk for link in _written(run))
        related.bulk_create(links, ignore_conflicts=True)


def _is_subject(other: dict[str, Any], run: Any) -> bool:
    return all(other[name] == getattr(run, name) for name in _IDENTITY[1:])


def _standing(run: Any) -> dict[str, Any]:
    events = [each["type"] for each in run.triggers if _is_subject(each, run)]
    rank = _DELETED if events[-1:] == ["deleted"] else _ABSENT if run.outcome == "gone" else _WELL
    return {
        **{
            name: getattr(run, name) for name in (*_IDENTITY, "controller_id", "outcome", "next_at")
        },
        "rank": _FAILING if run.outcome in ("error", "terminal", "timeout") else rank,
        "error": run.error[:300],
        "last_run_at": run.started_at,
    }


def _written(run: Any) -> Iterator[dict[str, Any]]:
    for write in reversed(run.writes):
        is_deletion = write["verb"] == "delete"
        is_change = 200 <= write["status"] < 300 and (write["paths"] or is_deletion)
        if is_change and write["name"] and not _is_subject(write, run):
            yield {
                **{name: write[name] for name in _IDENTITY},
                "controller_id": run.controller_id,
                "owner_namespace": run.namespace,
                "owner_name": run.name,
                "seen_at": run.started_at,
                "deleted_at" if is_deletion else "written_at": run.started_at,
            }


class Migration(migrations.Migration):
    dependencies = [("controllers_app", "0003_objects_and_deploys")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
