"""Who is let into a view, and on which operators. Pages and the API both ask here."""

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied

from core_app import scoping
from core_app.permissions import READ
from core_app.scoping import Reach


def admit(user: User | AnonymousUser, needs: str) -> str | None:
    """Narrow the request to the operators on which the user has the permission.

    The view then finds no row that it may not act on. Returns a permission that is missing.
    """
    if not user.has_perm(READ):
        return READ
    if scope := scoping.active():
        scope.needs = needs
    if user.has_perm(needs):
        return None
    if scope:
        scope.needs = READ  # for the page that says so
    return needs


def holding(user: User | AnonymousUser, permission: str) -> Reach:
    """The operators, of those in this request's scope, on which the user has the permission."""
    if user.has_perm(permission):
        return scoping.EVERY
    scope = scoping.active()
    return scope.reach & scope.holding(permission) if scope else scoping.NONE


def refusal_of_missing_row() -> PermissionDenied | None:
    """A row that an action has not found may be one that the user can only look at.

    The answer is the same for a row that is hidden, or that does not exist.
    """
    scope = scoping.active()
    if scope is None or scope.reach == scope.holding(READ):
        return None
    names = ", ".join(sorted(scope.reach.names or ()))
    return PermissionDenied(f"You have {scope.needs.partition('.')[2]} only on {names}.")
