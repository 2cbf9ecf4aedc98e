"""Responses for errors that no view handled: JSON under /api/, and an HTML page elsewhere."""

import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string

from core_app.outages import advice, is_outage


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = (
        "The server could not accept this request. If you reach the dashboard by a new host name, "
        "put its address in PILOTHOUSE_PUBLIC_URL."
    )
    return _error_response(request, 400, detail)


def server_error(request: HttpRequest) -> HttpResponse:
    """Respond with 503 if the database is unavailable, and with 500 for any other error."""
    if (error := sys.exception()) is not None and is_outage(error):
        return _error_response(request, 503, advice(error))
    return _error_response(
        request, 500, "The dashboard could not answer; the server's log says why."
    )


def _error_response(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(render_to_string(f"{status}.html", {"exception": detail}), status=status)
