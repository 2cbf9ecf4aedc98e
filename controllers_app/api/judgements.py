"""An object's health and the facts behind it, as `explain/` shows them."""

from typing import Any

from rest_framework import serializers

from controllers_app.api.reasons import ReasonSerializer
from core_app.api.fields import EpochField, typed
from pilothouse.reports.health import ChildHealth, Health
from pilothouse.reports.records import Identity


class ConditionSerializer(serializers.Serializer[Any]):
    type = serializers.CharField()
    status = serializers.CharField()
    reason = serializers.CharField(allow_blank=True)
    message = serializers.CharField(allow_blank=True)
    changed_at = EpochField(allow_null=True)


class WroteSerializer(serializers.Serializer[Any]):
    """A change that a run made to an object."""

    api_version = serializers.CharField()
    kind = serializers.CharField()
    namespace = serializers.CharField(allow_blank=True)
    name = serializers.CharField()
    verb = serializers.CharField()
    paths = typed(list[str])
    changed = serializers.BooleanField(
        allow_null=True, help_text="Null if the write's effect cannot be proved"
    )
    at = EpochField(source="run_at", help_text="When the run began")
    run = serializers.IntegerField(allow_null=True, help_text="The run's id, if it is stored")


class LastEditSerializer(serializers.Serializer[Any]):
    """The latest change that someone else made to the object, other than to its status."""

    at = EpochField()
    writer = serializers.CharField(allow_null=True, help_text="Null if it is unknown")
    paths = typed(list[str])
    runs = serializers.IntegerField(help_text="The number of runs that followed it")
    wrote = WroteSerializer(
        many=True, help_text="What those runs changed, other than the object's own status"
    )


class WarningEventSerializer(serializers.Serializer[Any]):
    object = typed(Identity, help_text="The object that it is about, which may be a child")
    reason = serializers.CharField()
    message = serializers.CharField()
    count = serializers.IntegerField()
    source = serializers.CharField()  # type: ignore[assignment]
    first_at = EpochField()
    last_at = EpochField()
    is_current = serializers.BooleanField(help_text="False if it is old or has been superseded")


class JudgementFields(serializers.Serializer[Any]):
    """The fields of the serialized value's `judgement`, which is a `Judgement`."""

    health = typed(
        Health | None,
        source="judgement.health",
        help_text="Null if the object does not exist, or nothing judges it",
    )
    reasons = ReasonSerializer(source="judgement.reasons", many=True)
    unknown_because = serializers.CharField(
        source="judgement.unknown_because",
        allow_blank=True,
        help_text="Why the stored health is not current, if no manager answered",
    )
    last_edit = LastEditSerializer(source="judgement.last_edit", allow_null=True)
    unasked = WroteSerializer(
        source="judgement.unasked",
        many=True,
        help_text="The latest changes to children by runs that no edit asked for",
    )
    children = typed(list[ChildHealth], source="judgement.children")
    conditions = ConditionSerializer(source="judgement.conditions", many=True)
    events = WarningEventSerializer(source="judgement.events", many=True)
    unchecked = typed(
        list[str], source="judgement.unchecked", help_text="What could not be checked, and why"
    )
