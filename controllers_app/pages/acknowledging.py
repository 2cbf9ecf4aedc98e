"""The views that acknowledge a finding and remove an acknowledgement."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import reverse

from controllers_app import acknowledging
from controllers_app.actions import MAX_REASON_CHARS
from controllers_app.models import Finding
from core_app import permissions
from core_app.pages.serving import ExpiryField, add_action_error, done, render_dialog, view
from core_app.validation import ActionError, WrongState


class AcknowledgeForm(forms.Form):
    reason = forms.CharField(
        max_length=MAX_REASON_CHARS,
        widget=forms.TextInput({"autofocus": True, "placeholder": "Why it can wait"}),
        error_messages={"required": "A reason is required."},
    )
    expires_at = ExpiryField(
        label="Remove acknowledgement",
        required=False,
        initial="1d",
        choices=[
            ("1h", "In 1 hour"),
            ("4h", "In 4 hours"),
            ("1d", "In 1 day"),
            ("7d", "In 7 days"),
            ("", "Only if the finding gets worse"),
        ],
    )


@view("GET", "POST", needs=permissions.ACKNOWLEDGE)
def acknowledge(request: HttpRequest, pk: int) -> HttpResponse:
    finding = get_object_or_404(Finding, pk=pk)
    form = AcknowledgeForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        try:
            acknowledging.acknowledge(finding, by=request.user.get_username(), **form.cleaned_data)
        except ActionError as error:
            add_action_error(form, error)
        except WrongState as error:
            return done(request, str(error), reverse("finding", args=[pk]))
        else:
            message = "Acknowledged. The finding stays open, but is left out of the verdict."
            return done(request, message, reverse("finding", args=[pk]))
    context = {"finding": finding, "form": form}
    return render_dialog(request, "controllers_app/findings/acknowledge.html", context)


@view("POST", needs=permissions.ACKNOWLEDGE)
def withdraw(request: HttpRequest, pk: int) -> HttpResponse:
    finding = get_object_or_404(Finding, pk=pk)
    acknowledging.withdraw(finding, by=request.user.get_username())
    return done(request, "The acknowledgement was removed.", reverse("finding", args=[pk]))
