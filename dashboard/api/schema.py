"""Adds to the OpenAPI schema what drf-spectacular cannot infer: filters, errors and exports."""

from typing import TYPE_CHECKING, Any, cast

from drf_spectacular import openapi
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from core_app.api.export import CONTENT_TYPES

if TYPE_CHECKING:  # DRF imports this module while it defines the views.
    from core_app.api.listing import Route

_ERRORS = {
    400: "A parameter or field is unknown, or has a bad value",
    401: "No session, and no usable token",
    403: "A permission is missing",
    404: "No such item",
    409: "The item's state does not allow it. For example, a running manager cannot be forgotten",
    413: "The body is too large",
    415: "The body is not JSON",
    422: "The search took too long, and was cancelled",
    503: "The database cannot be used",
}


class ErrorSerializer(serializers.Serializer[Any]):
    detail = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        messages = serializers.ListField(child=serializers.CharField())
        by_field = serializers.DictField(child=messages, required=False)
        # A class attribute named `fields` would shadow the serializer's own.
        return super().get_fields() | {"fields": by_field}


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "dashboard.api.authentication.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: openapi.AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class AutoSchema(openapi.AutoSchema):
    @property
    def resource(self) -> "Route[Any]":
        return cast("Route[Any]", self.view)

    def get_override_parameters(self) -> list[Any]:
        parameters = [
            OpenApiParameter(field.name, str, description=field.help)
            if field.single
            else OpenApiParameter(
                field.name,
                str,
                description=f"{field.help}. Separate several values with commas.",
                enum=field.choices or None,
                many=True,
                explode=False,
            )
            for field in self.resource.accepted_filters()
        ]
        if self.resource.action == "export":
            parameters.append(OpenApiParameter("extension", str, "path", enum=list(CONTENT_TYPES)))
        return parameters

    def get_operation_id(self) -> str:
        if self.resource.action == "export":
            return f"{self.get_tags()[0]}_export"
        return super().get_operation_id()

    def get_response_serializers(self) -> Any:
        if self.resource.action != "export":
            return super().get_response_serializers()
        return {
            (200, "application/json"): self.resource.get_serializer(many=True),
            (200, "text/csv"): OpenApiTypes.STR,
        }

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        error = self.resolve_serializer(ErrorSerializer, "response").ref
        applies = {404: "{" in self.path, 413: self.method == "POST", 415: self.method == "POST"}
        # Any action can be refused in some state, except for the ending of a pause.
        is_resume = self.method == "DELETE" and "/pauses/" in self.path
        applies[409] = self.method in ("POST", "DELETE") and not is_resume
        applies[422] = hasattr(self.view, "search") and "{id}" not in self.path
        for status, meaning in _ERRORS.items():
            if operation and applies.get(status, True):
                content = {"application/json": {"schema": error}}
                operation["responses"][str(status)] = {"description": meaning, "content": content}
        return operation
