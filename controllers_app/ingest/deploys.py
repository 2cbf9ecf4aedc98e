"""Decides which starts are deploys, and records which settings each one changed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, TypedDict

from controllers_app.models import Canary, Deploy, Operator, Start
from pilothouse.reports.snapshot import Snapshot

# Maps the name of each controller, webhook or gate to its settings.
Settings = Mapping[str, Mapping[str, Any]]


class Changes(TypedDict):
    added: list[str]
    removed: list[str]
    changed: list[str]
    details: dict[str, list[str]]  # The settings that differ, for each name in `changed`.


def record_deploy(operator: Operator, snapshot: Snapshot, at: datetime) -> None:
    """Add a `Deploy` row if the leader's revision, gates or options differ from the last deploy's.

    `at` is when the manager began to lead. Call this inside a transaction.
    """
    revision, registry = snapshot["revision"], _registry(snapshot)
    earlier = operator.deploys.filter(at__lte=at)

    def is_new() -> bool:
        last = earlier.values_list("at", "revision", "registry").first()
        return last is None or (last[0] < at and last[1:] != (revision, registry))

    if not is_new():
        return
    Operator.objects.select_for_update(no_key=True).get(pk=operator.pk)
    if is_new():  # Check again under the lock, because another worker may have added the row.
        deploy = Deploy(operator=operator, revision=revision, at=at, registry=registry)
        _save_after(earlier.first(), deploy)
        # A later leader's snapshot may have been stored first.
        if following := operator.deploys.filter(at__gt=at).last():
            _save_after(deploy, following)
            start = operator.starts.filter(at=following.at).first()
            if following.is_restart and not (start and _needs_own_deploy(start)):
                following.delete()


def record_restart(start: Start) -> None:
    """Add a `Deploy` row for a plain restart, if the restart changed any object.

    A plain restart has the same revision and settings as the last deploy.
    """
    if not start.revision or not _needs_own_deploy(start):
        return
    last = Deploy.objects.filter(operator=start.operator_id, at__lte=start.at).first()
    if last and last.at < start.at:
        deploy = Deploy(
            operator_id=start.operator_id,
            revision=start.revision,
            at=start.at,
            registry=last.registry,
        )
        _save_after(last, deploy)


def _needs_own_deploy(restart: Start) -> bool:
    """Return whether a plain restart gets a `Deploy` row.

    If it gets none, its changes count as part of the previous deploy.
    """
    if not restart.change_count:
        return False
    # A restart in the middle of a canary carries on with the same deploy.
    canaries = Canary.objects.filter(
        revision__operator=restart.operator_id,
        revision__name=restart.revision,
        first_counted_at__lt=restart.at,
    )
    return not canaries.exclude(accepted_at__lt=restart.at).exists()


def _save_after(last: Deploy | None, deploy: Deploy) -> None:
    """Work out how the deploy differs from `last`, the previous deploy, and save it."""
    # Nothing is known from before the first recorded deploy, so that deploy lists no changes.
    before = last.registry if last else deploy.registry
    deploy.previous_revision = last.revision if last else None
    deploy.changes = {part: _changes(before[part], now) for part, now in deploy.registry.items()}
    deploy.is_restart = deploy.previous_revision == deploy.revision and before == deploy.registry
    deploy.save()


def _registry(snapshot: Snapshot) -> dict[str, Settings]:
    """Return the settings that are compared between deploys.

    Source files and line numbers are left out, because any edit of the code moves them.
    """
    return {
        "controllers": {
            each["key"]: {
                "kind": [each["api_version"], each["kind"]],
                "handler": each["handler"],
                "watches": each["watches"],
                "when": each["when"],
                "where": each["where"],
                "mappers": each["mappers"],
                "workers": each["workers"],
                "timeout": each["timeout"],
                "period": each["period"],
            }
            for each in snapshot["controllers"]
        },
        "webhooks": {
            each["path"]: {
                "type": each["type"],
                "handlers": [{**handler, "source": ""} for handler in each["handlers"]],
            }
            for each in snapshot["webhooks"]
        },
        "gates": {name: {"enabled": value} for name, value in snapshot["gates"].items()},
    }


def _changes(before: Settings, after: Settings) -> Changes:
    details = {
        name: sorted(key for key, value in after[name].items() if before[name].get(key) != value)
        for name in sorted(before.keys() & after.keys())
        if before[name] != after[name]
    }
    return {
        "added": sorted(after.keys() - before.keys()),
        "removed": sorted(before.keys() - after.keys()),
        "changed": list(details),
        "details": details,
    }
