"""The view behind the Forget buttons of controllers, managers and operators."""

from collections.abc import Callable
from typing import Any

from django.db.models import Model
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from controllers_app.models import Manager
from core_app import permissions
from core_app.pages.serving import done, view
from core_app.validation import WrongState


@view("POST", needs=permissions.FORGET)
def forget(
    request: HttpRequest, pk: int, model: type[Model], action: Callable[..., Any]
) -> HttpResponse:
    row = get_object_or_404(model, pk=pk)
    try:
        action(row, by=request.user.get_username())
    except WrongState as error:
        return done(request, f"Nothing was forgotten. {error}", reverse("controllers"))
    what = f"the manager on {row.host}" if isinstance(row, Manager) else str(row)
    return done(request, f"Forgot {what}. Its history stays searchable.", reverse("controllers"))
