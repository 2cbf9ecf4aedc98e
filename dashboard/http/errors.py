"""Responses for errors that no view handled: JSON under /api/, and an HTML page elsewhere."""

import logging
import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from core_app.outages import advice, explain, is_outage

logger = logging.getLogger(__name__)


class DatabaseOutage(MiddlewareMixin):
    """Responds with 503 when a view fails because the database is unavailable."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_outage(error):
            return None
        logger.warning("%s", explain(error))
        return _error_response(request, 503, advice(error))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = (
        "The server could not accept this request. If you reach the dashboard by a new host name, "
        "put its address in PILOTHOUSE_PUBLIC_URL."
    )
    return _error_response(request, 400, detail)


def server_error(request: HttpRequest) -> HttpResponse:
    """Respond with 500, or with 503 if a middleware met a database outage."""
    if (error := sys.exception()) and is_outage(error):
        return _error_response(request, 503, advice(error))
    return _error_response(
        request, 500, "The dashboard could not answer; the server's log says why."
    )


def _error_response(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(render_to_string(f"{status}.html", {"exception": detail}), status=status)
