"""Who is let into a view, and on which operators. Pages and the API both ask here."""

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied

from core_app import scoping
from core_app.permissions import READ
from core_app.scoping import OperatorSet


def admit(user: User | AnonymousUser, needs: str) -> str | None:
    """Narrow the request to the operators on which the user has the permission.

    The view then finds no row that it may not act on. Returns a permission that is missing.
    """
    if not user.has_perm(READ):
        return READ
    if scope := scoping.current_scope():
        scope.permission = needs
    if user.has_perm(needs):
        return None
    if scope:
        scope.permission = READ  # for the page that says so
    return needs


def permitted_operators(user: User | AnonymousUser, permission: str) -> OperatorSet:
    """The operators, of those in this request's scope, on which the user has the permission."""
    if user.has_perm(permission):
        return scoping.ALL_OPERATORS
    scope = scoping.current_scope()
    return scope.operators & scope.operators_with(permission) if scope else scoping.NO_OPERATORS


def refusal_of_missing_row() -> PermissionDenied | None:
    """A row that an action has not found may be one that the user can only look at.

    The answer is the same for a row that is hidden, or that does not exist.
    """
    scope = scoping.current_scope()
    if scope is None or scope.operators == scope.operators_with(READ):
        return None
    names = ", ".join(sorted(scope.operators.names or ()))
    return PermissionDenied(f"You have {scope.permission.partition('.')[2]} only on {names}.")
