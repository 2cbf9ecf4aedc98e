"""The views that start and finish a single sign-on.

They import `flow` only when called, so a dashboard without single sign-on never loads its library.
"""

import logging

from django.conf import settings
from django.contrib.auth import login
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET

from dashboard.pages.sign_in import BACKEND, ThrottledForm, forget_next_page
from dashboard.settings.oidc import Client
from dashboard.sign_on.provider import SignOnError
from dashboard.sign_on.users import user_for

logger = logging.getLogger(__name__)


@never_cache
@require_GET
def begin(request: HttpRequest) -> HttpResponse:
    client = _client()
    from dashboard.sign_on import flow

    try:
        return flow.begin(request, client)
    except SignOnError as error:
        return _show_error(request, error, request.GET.get("next"))


@never_cache
@require_GET
def callback(request: HttpRequest) -> HttpResponse:
    client = _client()
    from dashboard.sign_on import flow

    # mozilla-django-oidc has checked this URL's host.
    target = request.session.get("oidc_login_next")
    try:
        try:
            claims = flow.finish(request, client)
        except flow.GroupsScopeRefused:
            again = flow.begin(request, client, with_groups=False)
            request.session["oidc_login_next"] = target
            return again
        login(request, user_for(client, claims), BACKEND)
    except SignOnError as error:
        return _show_error(request, error, target)
    return forget_next_page(redirect(target if target and "/" in target else "overview"))


def _client() -> Client:
    if not settings.OIDC:
        raise Http404
    return settings.OIDC


def _show_error(request: HttpRequest, error: SignOnError, target: str | None) -> HttpResponse:
    logger.warning("A sign-on failed. %s", error)
    form = ThrottledForm(request)
    context = {"form": form, "next": target or "", "sign_on": True, "refusal": error}
    return render(request, "dashboard/accounts/login.html", context, status=error.status)
