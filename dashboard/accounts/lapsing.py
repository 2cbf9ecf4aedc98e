"""How long the provider's word is good for. A lost group is noticed only at a sign-on."""

from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.signals import user_logged_in
from django.dispatch import receiver
from django.http import HttpRequest
from django.utils import timezone


def is_signed_on(user: object) -> bool:
    """Whether the user came by single sign-on. Such a user has no password."""
    return hasattr(user, "identity")


def tokens_lapse_at(user: User) -> datetime | None:
    """When the user's tokens stop working, until the next sign-on. None for a local user."""
    if not is_signed_on(user):
        return None
    confirmed_at = user.identity.confirmed_at
    return confirmed_at + settings.OIDC_TOKEN_AGE if confirmed_at else timezone.now()


@receiver(user_logged_in)
def _bound_session(request: HttpRequest, user: User, **_: Any) -> None:
    """Also after a sign-in link. Using the session does not extend it."""
    if is_signed_on(user):
        request.session.set_expiry(timezone.now() + settings.OIDC_SESSION_AGE)
