"""Turns exceptions into the API's error responses."""

from typing import Any

from django.core.exceptions import RequestDataTooBig
from django.http import Http404
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.views import exception_handler

from core_app import guard
from core_app.api.protocol import BodyTooLarge
from core_app.outages import advice, is_outage
from core_app.search.timeout import SearchTimeout
from core_app.validation import ActionError, WrongState
from pilothouse.reports.text import clip


class Unavailable(exceptions.APIException):
    status_code = 503


class Conflict(exceptions.APIException):
    status_code = 409


class SearchCancelled(exceptions.APIException):
    status_code = 422  # A 5xx would be taken for an outage, and retried unchanged.


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    """Return a response with a `detail`. A 400 about particular fields also has `fields`."""
    if isinstance(error, WrongState):
        error = Conflict(str(error))
    elif isinstance(error, ActionError):
        error = exceptions.ValidationError({error.field: [str(error)]})
    elif isinstance(error, Http404):
        error = guard.refusal_of_missing_row() or error
    elif isinstance(error, SearchTimeout):
        error = SearchCancelled(str(error))
    elif is_outage(error):
        error = Unavailable(advice(error))
    elif isinstance(error, exceptions.UnsupportedMediaType):
        error = exceptions.UnsupportedMediaType("", "Send Content-Type: application/json.")
    elif isinstance(error, RequestDataTooBig):
        error = BodyTooLarge()
    response = exception_handler(error, context)
    if response is not None and isinstance(error, exceptions.ValidationError):
        fields = {clip(name, 100): list(map(clip, texts)) for name, texts in response.data.items()}
        detail = " ".join(f"{name}: {' '.join(texts)}" for name, texts in fields.items())
        response.data = {"detail": detail, "fields": fields}
    return response
