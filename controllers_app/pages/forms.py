"""What the pause dialog and the admin's bulk pause ask for. The actions do the checking."""

from django import forms

from controllers_app.actions import MAX_REASON_CHARS
from core_app.pages.forms import ExpiryField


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
