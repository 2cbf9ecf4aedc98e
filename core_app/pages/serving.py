"""Helpers for views: the permission check, dialogs and their forms, and an action's response."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from functools import wraps
from typing import Concatenate, ParamSpec, TypeAlias
from urllib.parse import urlencode

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest, PermissionDenied
from django.forms import BaseForm
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods
from django.views.decorators.vary import vary_on_headers
from django_htmx.http import trigger_client_event
from django_htmx.middleware import HtmxDetails

from core_app import guard, permissions
from core_app.paging import CursorError
from core_app.search.query import SearchError
from core_app.times import parse_duration
from core_app.validation import ActionError

P = ParamSpec("P")
View: TypeAlias = Callable[Concatenate[HttpRequest, P], HttpResponse]


def permission_message(permission: str) -> str:
    group = "viewer" if permission == permissions.READ else "operator"
    return f"This needs the permission {permission.partition('.')[2]}, which the {group} group has."


def view(*methods: str, needs: str = permissions.READ) -> Callable[[View[P]], View[P]]:
    """Decorate a view to require a user with the permission, and to show bad input as a 400."""

    def decorate(function: View[P]) -> View[P]:
        @wraps(function)
        def guarded(request: HttpRequest, /, *args: P.args, **kwargs: P.kwargs) -> HttpResponse:
            if missing := guard.admit(request.user, needs):
                raise PermissionDenied(permission_message(missing))
            try:
                return function(request, *args, **kwargs)
            except (ActionError, BadRequest, CursorError, SearchError) as error:
                return render(request, "400.html", {"exception": error}, status=400)
            except Http404 as error:
                raise guard.refusal_of_missing_row() or error from None

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        admitted = login_required(require_http_methods(allowed)(guarded))
        # One URL gives a page or a fragment, and the Back button must never show the fragment.
        return never_cache(vary_on_headers("HX-Request")(admitted))

    return decorate


def render_dialog(
    request: HttpRequest, template: str, context: Mapping[str, object]
) -> HttpResponse:
    """Render the content of a dialog, or for a request without htmx, a whole page with it."""
    if HtmxDetails(request):
        return render(request, template, context)
    return render(request, "layout/sheet.html", {**context, "sheet": template, "still": True})


def done(request: HttpRequest, message: str, next_url: str) -> HttpResponse:
    """Confirm an action with a toast, or for a request without htmx, on the next page."""
    if HtmxDetails(request):
        # The event goes to the body, because a refresh may already have removed the form.
        detail = {"message": message, "target": "body"}
        return trigger_client_event(HttpResponse(status=204), "done", detail)
    messages.info(request, message)
    return redirect(next_url)


def choice_parameter(request: HttpRequest, name: str, choices: Collection[str]) -> str:
    """Return a query parameter, or "" if it is absent. Any value outside `choices` is a 400."""
    if (value := request.GET.get(name, "")) and value not in choices:
        raise BadRequest(f"{value!r} is not a {name}. Choose from: {', '.join(choices)}.")
    return value


def add_action_error(form: BaseForm, error: ActionError) -> None:
    form.add_error(error.field if error.field in form.fields else None, str(error))


def search_link(route: str, query: str) -> str:
    return f"{reverse(route)}?{urlencode({'q': query})}"


class ExpiryField(forms.ChoiceField):
    """A choice of durations. It cleans to the time when the duration ends, or None if empty."""

    def clean(self, value: object) -> datetime | None:
        duration = super().clean(value)
        return timezone.now() + parse_duration(duration) if duration else None
