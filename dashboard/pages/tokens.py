"""The pages on which users list, create and revoke their own API tokens."""

from django import forms
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from core_app.pages.serving import ExpiryField, add_action_error, done, render_dialog, view
from core_app.validation import ActionError
from dashboard.accounts import tokens
from dashboard.accounts.sso_expiry import tokens_expire_at
from dashboard.models import ApiToken


class TokenForm(forms.Form):
    name = forms.CharField(
        max_length=tokens.MAX_NAME_CHARS,
        widget=forms.TextInput({"autofocus": True, "placeholder": "What will use it"}),
    )
    expires_at = ExpiryField(
        label="Expires",
        required=False,
        initial="90d",
        choices=[("7d", "In 7 days"), ("90d", "In 90 days"), ("365d", "In a year"), ("", "Never")],
    )


@view("GET")
def token_list(request: HttpRequest) -> HttpResponse:
    own = tokens.usable_tokens().filter(user=request.user.pk)
    assert isinstance(request.user, User)
    context = {"tokens": own, "lapse_at": tokens_expire_at(request.user)}
    return render(request, "dashboard/accounts/tokens.html", context)


@view("GET", "POST")
def create_token(request: HttpRequest) -> HttpResponse:
    form = TokenForm(request.POST if request.method == "POST" else None)
    if form.is_valid() and isinstance(user := request.user, User):
        try:
            token, secret = tokens.create_token(user, by=user.username, **form.cleaned_data)
        except ActionError as error:
            add_action_error(form, error)
        else:
            context = {"token": token, "secret": secret, "site": request.build_absolute_uri("/")}
            return render_dialog(request, "dashboard/accounts/token_secret.html", context)
    return render_dialog(request, "dashboard/accounts/token_form.html", {"form": form})


@view("POST")
def revoke_token(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(ApiToken, pk=pk, user=request.user.pk)
    tokens.revoke_token(token, by=request.user.get_username())
    return done(request, f"Revoked “{token.name}”.", reverse("tokens"))
