"""Turns a user's grants into Django permissions, and into the access scope of each request."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from django.contrib.auth.backends import BaseBackend, ModelBackend
from django.contrib.auth.models import Group
from django.db.models import Model, Q
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse

from core_app import permissions, scoping
from core_app.scoping import AccessScope, OperatorSet, ScopedModel
from dashboard.database.connections import Handler
from dashboard.models import Grant


class GrantBackend(BaseBackend):
    """Checks a permission on a row's operator. With no row, it checks every operator in scope."""

    def has_perm(self, user_obj: Any, perm: str, obj: Model | None = None) -> bool:
        held = _operators_with(user_obj, perm)
        if obj is not None:
            return isinstance(obj, ScopedModel) and (
                not held.is_limited or obj.operator_name in held
            )
        return bool(held and (allowed := scoping.allowed_operators()) and allowed & held == allowed)

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return app_label in permissions.APPS and bool(grants_of(user_obj))


def grants_of(user: Any) -> list[tuple[str, str]]:
    """Return the operator and role of each grant to the user or their groups.

    The result is cached on the user object.
    """
    if not user.is_active:
        return []
    if not hasattr(user, "_grants"):
        grants = Grant.objects.filter(Q(user=user) | Q(group__in=user.groups.all()))
        user._grants = list(grants.values_list("operator", "role"))
    return list(user._grants)


def _operators_with(user: Any, permission: str) -> OperatorSet:
    if user.is_active and (user.is_superuser or ModelBackend().has_perm(user, permission)):
        return scoping.ALL_OPERATORS
    granted = (name for name, role in grants_of(user) if _role_has(user, role, permission))
    return OperatorSet(frozenset(granted))


def _role_has(user: Any, role: str, permission: str) -> bool:
    """Return whether the role gives the permission.

    A role has its default permissions, except those removed from the group of the same name.
    """
    if not hasattr(user, "_roles"):  # The user object, and so this cache, lasts for one request.
        user._roles = {}
        rows = Group.objects.filter(name__in=Grant.Role.values).values_list(
            "name", "permissions__content_type__app_label", "permissions__codename"
        )
        for name, app, codename in rows:
            user._roles.setdefault(name, set()).add(f"{app}.{codename}")
    is_removed = role in user._roles and permission not in user._roles[role]
    return permissions.is_given_to(role, permission) and not is_removed


def scope_requests(get_response: Handler) -> Handler:
    """Middleware that limits a request's queries to the operators that its user may see."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        def operators_with(permission: str) -> OperatorSet:
            user = request.user  # Read the user late, as DRF replaces it after checking a token.
            if (held := _operators_with(user, permission)) or permission != permissions.READ:
                return held
            # A user who lacks the READ permission may still be allowed to see single lists in the
            # admin.
            return scoping.ALL_OPERATORS if user.get_all_permissions() else scoping.NO_OPERATORS

        with scoping.activate(scope := AccessScope(operators_with)):
            response = get_response(request)
        if isinstance(response, StreamingHttpResponse):
            # A streamed body runs its queries after this middleware has returned.
            parts: Any = response.streaming_content
            response.streaming_content = (
                _stream_in_scope_async if response.is_async else _stream_in_scope
            )(parts, scope)
        return response

    return middleware


def _stream_in_scope(parts: Iterator[bytes], scope: AccessScope) -> Iterator[bytes]:
    while True:
        with scoping.activate(scope):
            part = next(parts, None)
        if part is None:
            return
        yield part


async def _stream_in_scope_async(
    parts: AsyncIterator[bytes], scope: AccessScope
) -> AsyncIterator[bytes]:
    while True:
        with scoping.activate(scope):
            part = await anext(parts, None)
        if part is None:
            return
        yield part
