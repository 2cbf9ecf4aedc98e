"""Tell a deploy from a leader's snapshot, and what it changed."""

from collections.abc import Mapping
from typing import Any, TypedDict

from controllers_app.models import Operator
from core_app.times import from_epoch
from pilothouse.reports.snapshot import Snapshot

Settings = Mapping[str, Mapping[str, Any]]  # of each controller, webhook or gate, by its name


class Changes(TypedDict):
    added: list[str]
    removed: list[str]
    changed: list[str]
    details: dict[str, list[str]]  # for each of `changed`, the settings that differ


def note_deploy(operator: Operator, snapshot: Snapshot) -> None:
    """Other gates or options under the same revision are a deploy too. Call it in a transaction."""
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
    if is_new():  # still, now that no other worker can be adding it
        last = operator.deploys.first()
        # What ran before the first one on record is unknown, so it lists no change.
        before = last.registry if last else registry
        operator.deploys.create(
            revision=revision,
            previous_revision=last.revision if last else None,
            at=at,
            registry=registry,
            changes={part: _changes(before[part], now) for part, now in registry.items()},
        )


def _registry(snapshot: Snapshot) -> dict[str, Settings]:
    """Files and lines are left out, as any edit moves them."""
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
