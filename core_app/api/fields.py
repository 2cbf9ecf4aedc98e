"""Serializer fields for values that are stored as the manager sent them."""

from typing import Any

from drf_spectacular.plumbing import resolve_type_hint
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from core_app.times import from_epoch


def typed(hint: Any, **options: Any) -> serializers.ReadOnlyField:
    """Return a read-only field whose OpenAPI schema is derived from the type hint."""

    @extend_schema_field(resolve_type_hint(hint))  # type: ignore[no-untyped-call]
    class Typed(serializers.ReadOnlyField):
        pass

    return Typed(**options)


class EpochField(serializers.DateTimeField):
    """Shows seconds since the epoch, which managers report, as an ISO 8601 time."""

    def to_representation(self, value: Any) -> Any:
        return super().to_representation(from_epoch(value))


class ClusterField(serializers.CharField):
    def __init__(self, source: str) -> None:
        about = "The cluster's name. Empty if no manager has said which it is"
        super().__init__(source=source, allow_blank=True, help_text=about)
