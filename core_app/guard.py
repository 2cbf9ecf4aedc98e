"""Checks a view's permission, and narrows the request's scope to it. Pages and the API use it."""

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied

from core_app import scoping
from core_app.permissions import READ
from core_app.scoping import OperatorSet


def admit(user: User | AnonymousUser, needs: str) -> str | None:
    """Narrow the request to the operators on which the user has the permission `needs`.

    The view's queries then find only rows that the user may act on. Return None if the user is
    admitted, or else the permission that is missing.
    """
    if not user.has_perm(READ):
        return READ
    if scope := scoping.current_scope():
        scope.permission = needs
    if user.has_perm(needs):
        return None
    if scope:
        scope.permission = READ  # The 403 page is rendered with the ordinary scope.
    return needs


def permitted_operators(user: User | AnonymousUser, permission: str) -> OperatorSet:
    """Return the operators in the request's scope on which the user has the permission."""
    if user.has_perm(permission):
        return scoping.ALL_OPERATORS
    scope = scoping.current_scope()
    return scope.operators & scope.operators_with(permission) if scope else scoping.NO_OPERATORS


def refusal_of_missing_row() -> PermissionDenied | None:
    """Return a 403 to raise instead of a 404, if an action's permission has narrowed the scope.

    The missing row may be one that the user can view but not act on. The response is the same
    whether the row is view-only, hidden or absent, so it reveals nothing.
    """
    scope = scoping.current_scope()
    if scope is None or scope.operators == scope.operators_with(READ):
        return None
    names = ", ".join(sorted(scope.operators.names or ()))
    return PermissionDenied(f"You have {scope.permission.partition('.')[2]} only on {names}.")
