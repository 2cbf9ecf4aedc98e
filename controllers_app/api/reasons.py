"""The reasons for an object's health, as the API shows them."""

from collections.abc import Mapping
from typing import Any

from rest_framework import serializers

from core_app.api.fields import EpochField, typed
from pilothouse.reports.health import Health, Reason
from pilothouse.reports.records import Identity


class ReasonSerializer(serializers.Serializer[Any]):
    """One fact that keeps an object from being healthy."""

    code = serializers.CharField(help_text="A reason's code, or the code of an open finding")
    health = typed(Health, help_text="The health that this reason alone would give the object")
    message = serializers.CharField()
    since = EpochField()
    object = typed(Identity | None, help_text="The child or other object that it is about")
    chain = typed(list[Identity], help_text="The objects from that child down to the cause")
    paths = typed(list[str])
    run = serializers.IntegerField(
        allow_null=True, help_text="The id of the run that shows it, if that run is stored"
    )


def with_run(
    reason: Reason, subject: tuple[int | None, str, str], run_ids: Mapping[Any, int]
) -> dict[str, Any]:
    """Return the reason as `ReasonSerializer` takes it.

    `subject` is the controller's id and the object's namespace and name. `run_ids` comes from the
    function of that name in `fleet.object_health`.
    """
    return {**reason, "run": run_ids.get((*subject, reason["run_at"]))}
