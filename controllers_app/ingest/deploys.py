"""Detects a deploy in a leader's snapshot, and records which settings it changed."""

from collections.abc import Mapping
from typing import Any, TypedDict

from controllers_app.models import Operator
from core_app.times import from_epoch
from pilothouse.reports.snapshot import Snapshot

# Maps the name of each controller, webhook or gate to its settings.
Settings = Mapping[str, Mapping[str, Any]]


class Changes(TypedDict):
    added: list[str]
    removed: list[str]
    changed: list[str]
    details: dict[str, list[str]]  # The settings that differ, for each name in `changed`.


def record_deploy(operator: Operator, snapshot: Snapshot) -> None:
    """Add a `Deploy` row if the leader's revision, gates or options differ from the last one's.

    Call this inside a transaction.
    """
    revision, since = snapshot["revision"], snapshot["leading_since"]
    if not revision or not since or snapshot["registry_pending"]:
        return
    at, registry = from_epoch(since), _registry(snapshot)

    def is_new() -> bool:
        last = operator.deploys.values_list("at", "revision", "registry").first()
        return last is None or (last[0] < at and last[1:] != (revision, registry))

    if not is_new():
        return
    Operator.objects.select_for_update(no_key=True).get(pk=operator.pk)
    if is_new():  # Check again, now that the lock keeps other workers from adding it.
        last = operator.deploys.first()
        # Nothing is known from before the first recorded deploy, so that deploy lists no changes.
        before = last.registry if last else registry
        operator.deploys.create(
            revision=revision,
            previous_revision=last.revision if last else None,
            at=at,
            registry=registry,
            changes={part: _changes(before[part], now) for part, now in registry.items()},
        )


def _registry(snapshot: Snapshot) -> dict[str, Settings]:
    """Return the settings to compare. Files and lines are left out, as any edit moves them."""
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
