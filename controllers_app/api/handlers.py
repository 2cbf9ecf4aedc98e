"""The handlers of a kopf controller, as the answer about one object shows them."""

from typing import Any

from rest_framework import serializers

from core_app.api.fields import EpochField, typed
from pilothouse.reports.explanations import CallOutcome, HandlerState


class HandlerCallSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    outcome = typed(CallOutcome)
    error = serializers.CharField(allow_blank=True)
    run = serializers.IntegerField(
        allow_null=True, help_text="The id of its run, if that run is stored"
    )


class HandlerAnswerSerializer(serializers.Serializer[Any]):
    """What kopf is doing with one handler for an object, or why kopf does not call the handler."""

    id = serializers.CharField(source="answer.id")
    type = serializers.CharField(source="answer.type", help_text="The name of its decorator")
    parent_id = serializers.CharField(
        source="answer.parent", allow_null=True, help_text="For a sub-handler, its parent's id"
    )
    location = serializers.CharField(
        source="answer.source", allow_blank=True, help_text="FILE:LINE. Empty for a sub-handler"
    )
    filters = serializers.CharField(source="answer.filters", allow_blank=True)
    state = typed(HandlerState, source="answer.state")
    message = serializers.CharField(source="answer.message")
    next_at = EpochField(source="answer.next_at", allow_null=True)
    last_call = HandlerCallSerializer(allow_null=True, help_text="Null if none is known")
