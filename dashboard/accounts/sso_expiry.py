"""Limits how long the sessions and tokens of a single sign-on user last.

The provider is asked for a user's groups only at sign-on. These limits bound how long the user
keeps the rights of a group that they have left.
"""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone


def is_sso_user(user: object) -> bool:
    """Return whether the user was created by single sign-on. Such a user has no password."""
    return hasattr(user, "identity")


def no_password_message(name: str) -> str:
    return f"{name} signs in through single sign-on, and cannot have a password here."


def tokens_expire_at(user: User) -> datetime | None:
    """Return when the user's tokens stop working unless they sign on again, or None if never."""
    if not is_sso_user(user):
        return None
    confirmed_at = user.identity.confirmed_at
    return confirmed_at + settings.OIDC_TOKEN_AGE if confirmed_at else timezone.now()


@receiver(user_logged_in)
def _limit_session_age(request: HttpRequest, user: User, **_: Any) -> None:
    """Set a fixed expiry that activity does not extend. This applies to sign-in links too."""
    if is_sso_user(user):
        request.session.set_expiry(timezone.now() + settings.OIDC_SESSION_AGE)
