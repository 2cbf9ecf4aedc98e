"""What grants allow: as Django permissions, and as the scope of each request."""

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
    """Given a row, it answers for that row's operator, and else for all in the request's scope."""

    def has_perm(self, user_obj: Any, perm: str, obj: Model | None = None) -> bool:
        held = _holding(user_obj, perm)
        if obj is not None:
            return isinstance(obj, ScopedModel) and (
                not held.is_limited or obj.operator_name in held
            )
        return bool(held and (reach := scoping.allowed_operators()) and reach & held == reach)

    def has_module_perms(self, user_obj: Any, app_label: str) -> bool:
        return app_label in permissions.APPS and bool(grants_of(user_obj))


def grants_of(user: Any) -> list[tuple[str, str]]:
    """The user's own and their groups', as operator and role. They are read once a request."""
    if not user.is_active:
        return []
    if not hasattr(user, "_grants"):
        theirs = Grant.objects.filter(Q(user=user) | Q(group__in=user.groups.all()))
        user._grants = list(theirs.values_list("operator", "role"))
    return list(user._grants)


def _holding(user: Any, permission: str) -> OperatorSet:
    if user.is_active and (user.is_superuser or ModelBackend().has_perm(user, permission)):
        return scoping.ALL_OPERATORS
    granted = (name for name, role in grants_of(user) if _role_has(user, role, permission))
    return OperatorSet(frozenset(granted))


def _role_has(user: Any, role: str, permission: str) -> bool:
    """A role has its default permissions, less any that were removed from the group of its name."""
    if not hasattr(user, "_roles"):  # They are read once a request.
        user._roles = {}
        rows = Group.objects.filter(name__in=Grant.Role.values).values_list(
            "name", "permissions__content_type__app_label", "permissions__codename"
        )
        for name, app, codename in rows:
            user._roles.setdefault(name, set()).add(f"{app}.{codename}")
    is_removed = role in user._roles and permission not in user._roles[role]
    return permissions.is_given_to(role, permission) and not is_removed


def scope_requests(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        def holding(permission: str) -> OperatorSet:
            user = request.user  # The API replaces it, once it has read a token.
            if (held := _holding(user, permission)) or permission != permissions.READ:
                return held
            # Someone may have been given single lists of the admin, and no page.
            return scoping.ALL_OPERATORS if user.get_all_permissions() else scoping.NO_OPERATORS

        with scoping.activate(scope := AccessScope(holding)):
            response = get_response(request)
        if isinstance(response, StreamingHttpResponse):
            # Its queries are run as it is sent, after this has returned.
            parts: Any = response.streaming_content
            response.streaming_content = (_sent_async if response.is_async else _sent)(parts, scope)
        return response

    return middleware


def _sent(parts: Iterator[bytes], scope: AccessScope) -> Iterator[bytes]:
    while True:
        with scoping.activate(scope):
            part = next(parts, None)
        if part is None:
            return
        yield part


async def _sent_async(parts: AsyncIterator[bytes], scope: AccessScope) -> AsyncIterator[bytes]:
    while True:
        with scoping.activate(scope):
            part = await anext(parts, None)
        if part is None:
            return
        yield part
