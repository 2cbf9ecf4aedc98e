"""Middleware for security headers, htmx and host names, and the health probe."""

from urllib.parse import urlsplit

from django.contrib.auth.views import redirect_to_login
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_safe
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from controllers_app.models import Operator
from core_app import scoping
from dashboard.database.connections import Handler

POLICY = "; ".join(
    [
        "default-src 'none'",
        "script-src 'self'",
        "style-src 'self'",
        "img-src 'self' data:",  # The API docs draw their icons from data: URLs.
        "connect-src 'self'",
        "form-action 'self'",
        "base-uri 'none'",
        "frame-ancestors 'none'",
    ]
)


def content_security_policy(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response["Content-Security-Policy"] = POLICY
        return response

    return middleware


def htmx_sign_in(get_response: Handler) -> Handler:
    """Make htmx load the sign-in page in the whole window, and not swap it into a panel.

    Only a signed-in page makes htmx requests, so the sign-in page says that the session has ended.
    """

    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        if "HX-Request" not in request.headers or response.status_code != 302:
            return response
        if urlsplit(response["Location"]).path != reverse("login"):
            return response
        # After sign-in, return to the page that the user was on, not to the fragment.
        shown = HtmxDetails(request).current_url_abs_path or reverse("overview")
        return HttpResponseClientRedirect(f"{redirect_to_login(shown).url}&ended=1")

    return middleware


def accept_any_host(get_response: Handler) -> Handler:
    """Skip the host check for /healthz and /metrics, which are called by the Pod's IP."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path in {"/healthz", "/metrics"}:
            request.META["HTTP_HOST"] = "localhost"
        return get_response(request)

    return middleware


@csrf_exempt
@require_safe
@never_cache
def healthz(request: HttpRequest) -> HttpResponse:
    """Report whether this process can serve pages. Only the database is needed for that."""
    try:
        with scoping.unrestricted():  # An anonymous caller's empty scope would skip the query.
            Operator.objects.exists()
    except DatabaseError:
        return HttpResponse("database unavailable\n", content_type="text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")
