"""Finds or creates the user for the provider's claims, and sets the user's groups."""

import logging
import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils import timezone

from dashboard.accounts.audit import acting
from dashboard.accounts.usernames import comparable, taken_names
from dashboard.models import Identity
from dashboard.settings.oidc import Client
from dashboard.sign_on.provider import SignOnError

logger = logging.getLogger(__name__)

ACTOR = "(sign-on)"
_NAME_CHARS = 140  # Django allows 150. The rest is room for a numeric suffix.


def user_for(client: Client, claims: Mapping[str, Any]) -> User:
    """Return the user for these claims, with exactly the groups that the group map gives."""
    groups, no_groups_message = _mapped_groups(client, claims)
    key = {"issuer": client.issuer, "subject": claims["sub"]}
    with transaction.atomic(), acting(lambda: ACTOR):
        identity = Identity.objects.select_for_update().filter(**key).first()
        if identity is None and groups:
            identity = Identity(user=_new_user(claims), **key)
        if identity:
            _update_groups(identity, groups)
    if identity is None or not groups:
        raise SignOnError(no_groups_message, 403)
    if not identity.user.is_active:
        raise SignOnError("Your account here has been deactivated.", 403)
    return identity.user


def _mapped_groups(client: Client, claims: Mapping[str, Any]) -> tuple[list[Group], str]:
    """Return the local groups for these claims, and the message to show if there are none."""
    wanted = {group for entry, group in client.groups if _matches(entry, claims)}
    groups = list(Group.objects.filter(name__in=wanted))
    if missing := ", ".join(sorted(wanted - {group.name for group in groups})):
        message = f"PILOTHOUSE_OIDC_GROUPS names a group that does not exist here: {missing}."
        logger.warning("%s", message)
        return groups, message
    return groups, _why_nothing_matches(claims)


def _matches(entry: str, claims: Mapping[str, Any]) -> bool:
    """Return whether the left side of an entry in the group map matches the claims."""
    match entry.partition(":"):
        case "email", ":", address:
            is_verified = claims.get("email_verified") is True
            return is_verified and str(claims.get("email")).lower() == address.lower()
        case "hd", ":", domain:  # Google sends no groups, but does send the Workspace's domain.
            return claims.get("hd") == domain.lower()
    claimed = claims.get(settings.OIDC_GROUPS_CLAIM)
    names = claimed if isinstance(claimed, list) else [claimed]
    return entry in names or f"/{entry}" in names  # Keycloak sends paths by default.


def _why_nothing_matches(claims: Mapping[str, Any]) -> str:
    claim, left_out = settings.OIDC_GROUPS_CLAIM, claims.get("_claim_names")
    if isinstance(claims.get(claim), str | list):
        return "You are in none of the groups that PILOTHOUSE_OIDC_GROUPS lets in."
    if claims.get("hasgroups") or (isinstance(left_out, dict) and claim in left_out):
        return (
            "You are in too many groups for the provider to list them. In Entra ID, an admin can "
            "set this application's groups claim to “Groups assigned to the application”."
        )
    return (
        f"The provider sent no {claim} claim, and PILOTHOUSE_OIDC_GROUPS has no email: or hd: "
        "entry that matches you."
    )


def _new_user(claims: Mapping[str, Any]) -> User:
    """Create a user. A name that is taken gets a numeric suffix, so no account is ever reused."""
    given = (claims.get(name) for name in ("preferred_username", "email", "sub"))
    preferred = next((each for each in given if each and isinstance(each, str)), "user")
    base = re.sub(r"[^\w.@+-]", "-", User.normalize_username(preferred))[:_NAME_CHARS]
    names = (base if number == 1 else f"{base}-{number}" for number in count(1))
    taken = taken_names()
    free = next(name for name in names if comparable(name) not in taken)
    return User.objects.create_user(free)


def _update_groups(identity: Identity, groups: list[Group]) -> None:
    identity.confirmed_at = timezone.now() if groups else None
    identity.save()
    identity.user.groups.set(groups)
    if not groups:
        identity.user.set_unusable_password()  # The new random hash ends the user's sessions.
        identity.user.save(update_fields=["password"])
