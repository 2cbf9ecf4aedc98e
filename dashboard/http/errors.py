"""Answers to a request that failed outside any view's own handling: JSON for the API."""

import logging
import sys

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin

from core_app.outages import advice, explain, is_outage

logger = logging.getLogger(__name__)


class DatabaseOutage(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not is_outage(error):
            return None
        logger.warning("%s", explain(error))
        return _answer(request, 503, advice(error))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    detail = (
        "The server could not accept this request. If you reach the dashboard by a new host name, "
        "put its address in PILOTHOUSE_PUBLIC_URL."
    )
    return _answer(request, 400, detail)


def server_error(request: HttpRequest) -> HttpResponse:
    """An outage comes here if it strikes in a middleware, as when a session is saved."""
    if (error := sys.exception()) and is_outage(error):
        return _answer(request, 503, advice(error))
    return _answer(request, 500, "The dashboard could not answer; the server's log says why.")


def _answer(request: HttpRequest, status: int, detail: str) -> HttpResponse:
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": detail}, status=status)
    return HttpResponse(render_to_string(f"{status}.html", {"exception": detail}), status=status)
