"""Signing in with a password or with a one-time link."""

import math
from datetime import timedelta
from typing import Any
from urllib.parse import quote, unquote

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.accounts import throttle
from dashboard.accounts.sso_expiry import is_sso_user
from dashboard.accounts.tokens import LOGIN_LINK_LIFETIME, login_link_user, redeem_login_link

# This backend loads a session's user only while the user is active.
BACKEND = "django.contrib.auth.backends.ModelBackend"


class ThrottledForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match.",
    }
    wait: timedelta | None = None

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        who = self.cleaned_data["username"], self.request.META.get("REMOTE_ADDR", "")
        self.wait = throttle.begin_attempt(*who)
        if self.wait:
            raise throttle.too_many_attempts(self.wait)
        cleaned = super().clean()
        throttle.clear_failures(*who)
        return cleaned

    def confirm_login_allowed(self, user: Any) -> None:
        """Refuse single sign-on users: a password would keep working after they lose a group."""
        if is_sso_user(user):
            raise self.get_invalid_login_error()
        super().confirm_login_allowed(user)


class SignIn(LoginView):
    form_class = ThrottledForm
    template_name = "dashboard/accounts/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        """Store the `next` page in a cookie, so that a sign-in link can also lead there."""
        response = super().get(request, *args, **kwargs)
        if target := self.get_redirect_url():
            secure = request.is_secure()
            response.set_cookie(
                _next_page_cookie(),
                quote(target),
                LOGIN_LINK_LIFETIME,
                secure=secure,
                httponly=True,
                samesite="Lax",
            )
        return response

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        return super().get_context_data(sign_on=bool(settings.OIDC), **context)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        return forget_next_page(super().form_valid(form))

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if isinstance(form, ThrottledForm) and form.wait:
            response.status_code = 429
            response["Retry-After"] = math.ceil(form.wait.total_seconds())
        return response


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def login_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Sign in by link. Only a POST redeems the link, so a chat program's preview cannot."""
    if request.method == "POST" and (user := redeem_login_link(secret)):
        login(request, user, BACKEND)
        target = request.GET.get("next") or unquote(request.COOKIES.get(_next_page_cookie(), ""))
        is_local = url_has_allowed_host_and_scheme(target, {request.get_host()})
        return forget_next_page(HttpResponseRedirect(target if is_local else reverse("overview")))
    invited = login_link_user(secret)
    context = {"invited": invited, "lifetime": LOGIN_LINK_LIFETIME.total_seconds()}
    return render(
        request, "dashboard/accounts/login_link.html", context, status=200 if invited else 410
    )


def _next_page_cookie() -> str:
    return f"{settings.SESSION_COOKIE_NAME}_next"


def forget_next_page(response: HttpResponse) -> HttpResponse:
    response.delete_cookie(_next_page_cookie())
    return response


def admin_login(request: HttpRequest) -> HttpResponse:
    """Replace the admin's own sign-in form, which does not limit wrong passwords."""
    if not request.user.is_authenticated:
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))
    if not request.user.is_staff:
        raise PermissionDenied("The admin is only for users with staff status.")
    return redirect("admin:index")
