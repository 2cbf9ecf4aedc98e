"""Form fields that several dialogs use."""

from datetime import datetime

from django import forms
from django.utils import timezone

from core_app.times import parse_duration


class ExpiryField(forms.ChoiceField):
    """A choice of durations, cleaned to the moment that one ends; None for the empty choice."""

    def clean(self, value: object) -> datetime | None:
        duration = super().clean(value)
        return timezone.now() + parse_duration(duration) if duration else None
