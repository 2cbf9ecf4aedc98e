"""The permission check, body parser and content negotiation of every route."""

from collections.abc import Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any

from django.conf import settings
from rest_framework import exceptions, negotiation, parsers, permissions, serializers
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.utils import json

from core_app import guard
from core_app.permissions import READ

if TYPE_CHECKING:  # DRF imports this module while it defines APIView.
    from rest_framework.views import APIView


class HasPermissions(permissions.BasePermission):
    """Every route needs READ. An action also needs the permission in its view's `needs`."""

    def has_permission(self, request: Request, view: "APIView") -> bool:
        extra = getattr(view, "needs", {}).get(getattr(view, "action", None))
        if missing := guard.admit(request.user, extra or READ):
            group = "viewer" if missing == READ else "operator"
            self.message = f"This needs the permission {missing}, which the {group} group has."
        return not missing


class BodyTooLarge(exceptions.APIException):
    status_code = 413
    default_detail = f"The body is larger than {settings.DATA_UPLOAD_MAX_MEMORY_SIZE} bytes."


class BoundedJSONParser(parsers.JSONParser):
    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        if len(body := stream.read(limit + 1)) > limit:
            raise BodyTooLarge
        try:
            data = json.loads(body)
        except (RecursionError, ValueError) as error:
            raise exceptions.ParseError(f"The body is not JSON: {error}") from None
        if not isinstance(data, dict):
            raise exceptions.ParseError("The body must be a JSON object.")
        for name, value in data.items():
            if isinstance(value, dict | list):
                raise exceptions.ValidationError({name: ["No field takes a list or an object."]})
        return data


class StrictSerializer(serializers.Serializer[Any]):
    """Refuses unknown fields. Ignoring a misspelt `namespace` would pause every namespace."""

    def to_internal_value(self, data: Mapping[str, Any]) -> Any:
        if unknown := sorted(set(data) - set(self.fields)):
            message = f"No such field. Choose from: {', '.join(self.fields)}."
            raise serializers.ValidationError({name: [message] for name in unknown[:10]})
        return super().to_internal_value(data)


class IgnoreAcceptHeader(negotiation.DefaultContentNegotiation):
    """Ignores the `Accept` header. Each route has only one format, so it never answers 406."""

    def select_renderer(
        self,
        request: Request,
        renderers: Iterable[BaseRenderer],
        format_suffix: str | None = None,
    ) -> tuple[BaseRenderer, str]:
        renderer = next(iter(renderers))
        return renderer, renderer.media_type
