"""Pause, resume and reconcile now: the forms and their views."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from controllers_app import actions
from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.fleet.status import Fleet
from controllers_app.models import Controller, Pause
from core_app import permissions
from core_app.pages.serving import ExpiryField, add_refusal, done, render_sheet, view
from core_app.validation import ActionError
from pilothouse.reports.text import object_key


class BulkPauseForm(forms.Form):
    reason = forms.CharField(
        max_length=MAX_REASON_CHARS,
        widget=forms.TextInput({"autofocus": True, "placeholder": "For whoever finds it paused"}),
        error_messages={"required": "A reason is required."},
    )
    expires_at = ExpiryField(
        label="Resume by itself",
        required=False,
        choices=[
            ("", "Never"),
            ("15m", "In 15 minutes"),
            ("1h", "In 1 hour"),
            ("4h", "In 4 hours"),
            ("1d", "In 1 day"),
            ("7d", "In 7 days"),
        ],
    )


class PauseForm(BulkPauseForm):
    namespace = forms.CharField(
        required=False, widget=forms.TextInput({"placeholder": "Every namespace"})
    )
    name = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "Every object"}))


@view("GET", "POST", needs=permissions.PAUSE)
def pause(request: HttpRequest, pk: int) -> HttpResponse:
    controller = get_object_or_404(Controller, pk=pk)
    posted = request.POST if request.method == "POST" else None
    form = PauseForm(posted, initial=request.GET.dict())
    if form.is_valid():
        by = request.user.get_username()
        try:
            made, is_new = actions.pause(controller, by=by, **form.cleaned_data)
        except ActionError as error:
            add_refusal(form, error)
        else:
            if is_new:
                return _done(request, controller, f"Pausing {controller} for {made.scope}.")
            return _done(request, controller, f"{made.by} has already paused this.")
    return render_sheet(
        request, "controllers_app/pause.html", {"controller": controller, "form": form}
    )


@view("POST", needs=permissions.RESUME)
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    ending = get_object_or_404(Pause, pk=pk)
    controller = ending.controller
    if not actions.resume(ending, by=request.user.get_username()):
        return _done(request, controller, "That pause had already ended.")
    if _is_paused(controller, ending.namespace, ending.name):
        return _done(request, controller, f"That pause has ended, but another holds {controller}.")
    return _done(request, controller, f"Resumed {controller} for {ending.scope}.")


@view("POST", needs=permissions.RECONCILE)
def reconcile_now(request: HttpRequest, pk: int) -> HttpResponse:
    controller = get_object_or_404(Controller, pk=pk)
    namespace, name = request.POST.get("namespace", ""), request.POST.get("name", "")
    by = request.user.get_username()
    try:
        actions.reconcile_now(controller, by=by, namespace=namespace, name=name)
    except ActionError as error:
        return _done(request, controller, f"Nothing was queued. {error}")
    message = f"Asked {controller} to reconcile {object_key(namespace, name or 'every object')}."
    if _is_paused(controller, namespace, name):
        message += " That will wait until it is resumed."
    elif Fleet().controller(controller).state != "running":
        message += " That will wait until the controller is running."
    return _done(request, controller, message)


def _is_paused(controller: Controller, namespace: str, name: str) -> bool:
    active = Pause.objects.active().filter(controller=controller)
    return any(other.covers(namespace, name) for other in active)


def _done(request: HttpRequest, controller: Controller, message: str) -> HttpResponse:
    return done(request, message, reverse("controller", args=[controller.pk]))
