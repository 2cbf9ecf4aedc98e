"""Runs the checks during requests if no Celery worker does, so a dead worker is reported too."""

from datetime import timedelta

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponseBase

from core_app import outages
from dashboard.checks.running import run_checks
from dashboard.database.connections import Handler


def keep_findings_current(get_response: Handler) -> Handler:
    """Middleware that runs the checks before a read if they are overdue, and after a change."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path == "/healthz":
            return get_response(request)
        if request.method == "GET":
            _check(request, settings.CHECKS_OVERDUE_AFTER)
            return get_response(request)
        response = get_response(request)
        if response.status_code < 400 and request.user.is_authenticated:
            _check(request, timedelta())
        return response

    return middleware


def _check(request: HttpRequest, unless_within: timedelta) -> None:
    try:
        run_checks(unless_within)
    except Error as error:
        if not outages.is_outage(error):
            raise
        request.META["pilothouse.outage"] = outages.advice(error)


def outage_of(request: HttpRequest) -> str:
    """Return why the findings could not be updated for this request, or "" if they could."""
    return str(request.META.get("pilothouse.outage", ""))
