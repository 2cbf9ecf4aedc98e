"""Signing in: with a password, or with a one-time link."""

import math
from datetime import timedelta
from typing import Any

from django.contrib.auth import login
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.views import LoginView, redirect_to_login
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods

from dashboard.accounts import throttle
from dashboard.accounts.tokens import LIFETIME, login_link_user, redeem_login_link
from pilothouse.reports.text import counted


class ThrottledForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "That user name and password do not match.",
    }
    wait: timedelta | None = None

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        who = self.cleaned_data["username"], self.request.META.get("REMOTE_ADDR", "")
        self.wait = throttle.begin_attempt(*who)
        if self.wait:
            minutes = counted(math.ceil(self.wait.total_seconds() / 60), "minute")
            raise ValidationError(f"Too many failed attempts. Try again in {minutes}.")
        cleaned = super().clean()
        throttle.forgive(*who)
        return cleaned


class SignIn(LoginView):
    form_class = ThrottledForm
    template_name = "dashboard/accounts/login.html"

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if isinstance(form, ThrottledForm) and form.wait:
            response.status_code = 429
            response["Retry-After"] = math.ceil(form.wait.total_seconds())
        return response


@never_cache
@require_http_methods(["GET", "HEAD", "POST"])
def login_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST uses the link up, so that a chat program's preview of it does not."""
    if request.method == "POST" and (user := redeem_login_link(secret)):
        login(request, user)
        return redirect("overview")
    invited = login_link_user(secret)
    context = {"invited": invited, "lifetime": LIFETIME.total_seconds()}
    return render(
        request, "dashboard/accounts/login_link.html", context, status=200 if invited else 410
    )


def admin_login(request: HttpRequest) -> HttpResponse:
    """Stands in for the admin's own form, which has no throttle."""
    if not request.user.is_authenticated:
        return redirect_to_login(request.GET.get("next") or reverse("admin:index"))
    if not request.user.is_staff:
        raise PermissionDenied("The Django admin is for staff users.")
    return redirect("admin:index")
