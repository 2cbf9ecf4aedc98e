"""Template tags that adapt the admin's pages to a user's account."""

from collections.abc import Iterable
from typing import Any

from django import template
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied

from dashboard.accounts.sso_expiry import is_sso_user

register = template.Library()


@register.inclusion_tag("admin/auth/user/offer_to_deactivate.html", takes_context=True)
def offer_to_deactivate(context: template.Context, chosen: User | Iterable[User]) -> dict[str, Any]:
    users = [chosen] if isinstance(chosen, User) else chosen
    return {
        "users": list(filter(is_sso_user, users)),
        "may_deactivate": context["request"].user.has_perm("auth.change_user"),
    }


@register.simple_tag(takes_context=True)
def refuse_polls(context: template.Context) -> str:
    """Answer an htmx request with 403.

    A static page uses this tag, so that it is not swapped into a live page that is refreshing.
    """
    if context["request"].htmx:
        raise PermissionDenied
    return ""
