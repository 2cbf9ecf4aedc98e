"""The forms and views for Pause, Resume and Reconcile now."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from controllers_app import actions
from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.fleet import effects
from controllers_app.fleet.status import Fleet
from controllers_app.models import Controller, Pause
from core_app import permissions
from core_app.pages.serving import ExpiryField, add_action_error, done, render_dialog, view
from core_app.validation import ActionError


class BulkPauseForm(forms.Form):
    reason = forms.CharField(
        max_length=MAX_REASON_CHARS,
        widget=forms.TextInput({"autofocus": True, "placeholder": "Why it is being paused"}),
        error_messages={"required": "A reason is required."},
    )
    expires_at = ExpiryField(
        label="Resume automatically",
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
        required=False, strip=False, widget=forms.TextInput({"placeholder": "Every namespace"})
    )
    name = forms.CharField(
        label="Object name",
        required=False,
        strip=False,
        widget=forms.TextInput({"placeholder": "Every object"}),
    )
    cluster = forms.CharField(required=False, widget=forms.Select())


@view("GET", "POST", needs=permissions.PAUSE)
def pause(request: HttpRequest, pk: int) -> HttpResponse:
    controller = get_object_or_404(Controller, pk=pk)
    posted = request.POST if request.method == "POST" else None
    form = PauseForm(posted, initial={"cluster": controller.cluster_label} | request.GET.dict())
    only_here = (controller.cluster_label, f"Only {controller.cluster_label}")
    form.fields["cluster"].widget.choices = [only_here, ("", "Every cluster, now and later")]
    if form.is_valid() and (why := effects.why_not_pausable(Fleet().controller(controller))):
        form.add_error(None, why)
    if form.is_valid():
        by = request.user.get_username()
        try:
            created, is_new = actions.pause(controller, by=by, **form.cleaned_data)
        except ActionError as error:
            add_action_error(form, error)
        else:
            return _done(request, controller, effects.after_pause(created, is_new))
    return render_dialog(
        request, "controllers_app/pause.html", {"controller": controller, "form": form}
    )


@view("POST", needs=permissions.RESUME)
def resume(request: HttpRequest, pk: int) -> HttpResponse:
    ended_pause = get_object_or_404(Pause, pk=pk)
    was_active = actions.resume(ended_pause, by=request.user.get_username())
    return _done(request, ended_pause.controller, effects.after_resume(ended_pause, was_active))


@view("POST", needs=permissions.RECONCILE)
def reconcile_now(request: HttpRequest, pk: int) -> HttpResponse:
    controller = get_object_or_404(Controller, pk=pk)
    namespace, name = request.POST.get("namespace", ""), request.POST.get("name", "")
    by = request.user.get_username()
    try:
        entry, _ = actions.reconcile_now(controller, by=by, namespace=namespace, name=name)
    except ActionError as error:
        return _done(request, controller, f"Nothing was queued. {error}")
    return _done(request, controller, effects.after_reconcile(controller, entry))


def _done(request: HttpRequest, controller: Controller, message: str) -> HttpResponse:
    return done(request, message, reverse("controller", args=[controller.pk]))
