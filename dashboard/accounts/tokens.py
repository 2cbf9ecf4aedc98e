"""API tokens and one-time sign-in links. A secret is shown once, and only its digest is stored."""

import hashlib
import secrets
from contextlib import suppress
from datetime import datetime, timedelta

from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.db import OperationalError, transaction
from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from controllers_app.models import AuditEntry
from core_app.database import short_lock_wait
from core_app.validation import ActionError, check_expiry, clean_text
from dashboard.models import ApiToken, LoginLink

MAX_NAME_CHARS = 100
MAX_TOKENS_PER_USER = 100
_TOKEN_PREFIX = "pht_"  # Lets a secret scanner or a person recognise a leaked token.
_LAST_USED_PRECISION = timedelta(minutes=1)
LOGIN_LINK_LIFETIME = timedelta(minutes=15)


def digest(secret: str) -> str:
    """Hash a secret. A fast hash is enough because secrets, unlike passwords, are random."""
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()


def new_secret() -> str:
    return _TOKEN_PREFIX + secrets.token_urlsafe(32)


def usable_tokens() -> QuerySet[ApiToken]:
    unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
    return ApiToken.objects.filter(unexpired, revoked_at=None, user__is_active=True)


@transaction.atomic
def create_token(
    user: User, name: str, *, by: str, expires_at: datetime | None = None, secret: str = ""
) -> tuple[ApiToken, str]:
    """Create a token. Return it with its secret, which cannot be recovered later."""
    name = clean_text("name", name, MAX_NAME_CHARS, required=True)
    check_expiry(expires_at)
    if usable_tokens().filter(user=user).count() >= MAX_TOKENS_PER_USER:
        raise ActionError("name", f"{user} has {MAX_TOKENS_PER_USER} tokens. Revoke one first.")
    secret = secret or new_secret()
    token = ApiToken.objects.create(
        user=user,
        name=name,
        digest=digest(secret),
        prefix=secret[: len(_TOKEN_PREFIX) + 4] if secret.startswith(_TOKEN_PREFIX) else "",
        expires_at=expires_at,
    )
    _audit(AuditEntry.Action.CREATE_TOKEN, token, by)
    return token, secret


@transaction.atomic
def revoke_token(token: ApiToken, *, by: str) -> bool:
    """Revoke the token. Return False if it was already revoked."""
    if not ApiToken.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        return False
    _audit(AuditEntry.Action.REVOKE_TOKEN, token, by)
    return True


def revoke_all(user: User, *, by: str) -> None:
    """Revoke the user's tokens, and delete their sign-in links and sessions."""
    for token in user.api_tokens.filter(revoked_at=None):
        revoke_token(token, by=by)
    LoginLink.objects.filter(user=user).delete()
    for session in Session.objects.filter(expire_date__gt=timezone.now()):
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


def find_token(secret: str) -> ApiToken | None:
    """Return the usable token that has this secret, and record that it was used."""
    token = usable_tokens().select_related("user__identity").filter(digest=digest(secret)).first()
    now = timezone.now()
    if token and (not token.last_used_at or now - token.last_used_at > _LAST_USED_PRECISION):
        # A read must not wait, or fail, because someone else holds SQLite's write lock.
        with suppress(OperationalError), short_lock_wait():
            ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token


def _audit(action: AuditEntry.Action, token: ApiToken, by: str) -> None:
    expires_at = token.expires_at if action == AuditEntry.Action.CREATE_TOKEN else None
    target = f"token “{token.name}” of {token.user}"
    AuditEntry.objects.create(action=action, by=by, target=target, expires_at=expires_at)


@transaction.atomic
def make_login_link(username: str, base_url: str, *, by: str = AuditEntry.SYSTEM) -> str:
    user = User.objects.get(username=username)
    secret = secrets.token_urlsafe(32)
    LoginLink.objects.create(
        user=user, digest=digest(secret), expires_at=timezone.now() + LOGIN_LINK_LIFETIME
    )
    AuditEntry.objects.create(
        action=AuditEntry.Action.CREATE_LOGIN_LINK, by=by, target=f"user {username}"
    )
    return base_url.rstrip("/") + reverse("login-link", args=[secret])


def login_link_user(secret: str) -> User | None:
    """Return the user that the link would sign in, and leave the link usable."""
    link = _usable_links(secret).select_related("user").first()
    return link.user if link else None


def redeem_login_link(secret: str) -> User | None:
    """Delete the link and return its user. Of two concurrent requests, only one gets the user."""
    user = login_link_user(secret)
    return user if user and _usable_links(secret).delete()[0] else None


def _usable_links(secret: str) -> QuerySet[LoginLink]:
    return LoginLink.objects.filter(
        digest=digest(secret), expires_at__gt=timezone.now(), user__is_active=True
    )
