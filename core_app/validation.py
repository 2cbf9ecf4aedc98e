"""The errors and input checks of users' actions, shared by pages, the API and commands."""

import re
from datetime import datetime

from django.utils import timezone

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class ActionError(ValueError):
    """The action was refused, because of `field`. `str(error)` is for the user."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class WrongState(Exception):
    """The action is valid, but the current state does not allow it. The API answers 409."""


class UnsupportedAction(ActionError, WrongState):
    """The controller does not support the action. A form shows the error; the API answers 409."""


def clean_text(field: str, text: str, limit: int, *, required: bool = False) -> str:
    text = text.strip()
    if required and not text:
        raise ActionError(field, f"A {field} is required.")
    if len(text) > limit:
        raise ActionError(field, f"The {field} has {len(text)} characters; the limit is {limit}.")
    if _UNSTORABLE.search(text):
        raise ActionError(field, f"The {field} holds a NUL byte or invalid Unicode.")
    return text


def check_expiry(expires_at: datetime | None) -> None:
    if expires_at and expires_at <= timezone.now():
        raise ActionError("expires_at", "The expiry must be in the future.")
