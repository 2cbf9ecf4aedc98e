"""The Django admin's title, and its pages for users, groups, grants and API tokens."""

from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect
from django.utils.decorators import method_decorator

from controllers_app.models import Operator
from core_app.pages.read_only import ReadOnlyAdmin
from dashboard.accounts.sso_expiry import is_sso_user
from dashboard.accounts.tokens import revoke_token
from dashboard.models import ApiToken, Grant
from pilothouse.reports.text import counted

View = Callable[..., HttpResponseBase]

admin.site.site_header = admin.site.site_title = "Pilothouse admin"
admin.site.index_title = "Users and records"
admin.site.enable_nav_sidebar = False  # The lists need the full width.
admin.site.unregister([Group, User])


def _keep_a_superuser(view: View) -> View:
    """Wrap an admin view so that it rolls back any change that leaves no usable superuser."""

    def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if request.method != "POST":
            return view(request, *args, **kwargs)
        superusers = User.objects.filter(is_superuser=True, is_staff=True, is_active=True)
        with transaction.atomic():
            # The lock stops two superusers from removing each other at the same moment.
            before = list(superusers.order_by("pk").select_for_update())
            response = view(request, *args, **kwargs)
            if is_refused := bool(before) and not superusers.exists():
                transaction.set_rollback(True)
        if is_refused:
            list(messages.get_messages(request))  # Reading discards the success message.
            messages.error(
                request,
                "Nothing was changed, because nobody could administer this dashboard afterwards. "
                "First make another user an active superuser with staff status.",
            )
            return redirect(request.get_full_path())
        if not User.objects.filter(pk=request.user.pk or 0, is_active=True).exists():
            request.session.flush()  # The user deactivated themselves, which deleted their session.
        return response

    return guarded


@admin.register(Group)
class GroupAdmin(auth_admin.GroupAdmin):
    """Forbids renaming or deleting a role's group while a grant uses that role.

    A grant finds its role's group by name. Without the group, the grant would regain the
    permissions that were removed from it.
    """

    def get_readonly_fields(self, request: HttpRequest, obj: Group | None = None) -> list[str]:
        return ["name"] if _is_a_granted_role(obj) else []

    def has_delete_permission(self, request: HttpRequest, obj: Group | None = None) -> bool:
        return super().has_delete_permission(request, obj) and not _is_a_granted_role(obj)


def _is_a_granted_role(group: Group | None) -> bool:
    return group is not None and Grant.objects.filter(role=group.name).exists()


@admin.register(User)
@method_decorator(_keep_a_superuser, name="change_view")
@method_decorator(_keep_a_superuser, name="changelist_view")
@method_decorator(_keep_a_superuser, name="delete_view")
class UserAdmin(auth_admin.UserAdmin[User]):
    actions = ["deactivate"]

    @admin.action(description="Deactivate selected users", permissions=["change"])
    def deactivate(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        users = list(queryset.filter(is_active=True))
        for user in users:
            user.is_active = False
            user.save(update_fields=["is_active"])
        messages.success(request, f"Deactivated {counted(len(users), 'user')}.")

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """Lock a single sign-on user's groups, which are replaced at each sign-on."""
        return ["groups"] if is_sso_user(obj) else []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Let a user's tokens be deleted with the user, though nobody may delete a token alone."""
        listed, counts, forbidden, protected = super().get_deleted_objects(objs, request)
        return listed, counts, forbidden - {ApiToken._meta.verbose_name}, protected


@admin.register(Grant)
class GrantAdmin(admin.ModelAdmin[Grant]):
    list_display = ["operator", "role", "group", "user"]
    list_filter = ["role", "operator"]
    list_select_related = ["group", "user"]
    search_fields = ["operator", "group__name", "user__username"]

    def save_model(
        self, request: HttpRequest, obj: Grant, form: "forms.ModelForm[Grant]", change: bool
    ) -> None:
        super().save_model(request, obj, form, change)
        if not Operator.objects.filter(name=obj.operator).exists():
            note = f"No operator is named {obj.operator} yet. The grant applies once one is."
            messages.warning(request, note)


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin[ApiToken]):
    list_display = [
        "name",
        "user",
        "prefix",
        "created_at",
        "expires_at",
        "last_used_at",
        "revoked_at",
    ]
    list_filter = [("revoked_at", admin.EmptyFieldListFilter), "user"]
    actions = ["revoke"]

    def hidden_fields(self, request: HttpRequest, row: ApiToken | None = None) -> Sequence[str]:
        return ("digest",)

    @admin.action(description="Revoke selected tokens", permissions=["revoke"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[ApiToken]) -> None:
        revoked = sum(revoke_token(token, by=request.user.get_username()) for token in queryset)
        messages.success(request, f"Revoked {counted(revoked, 'token')}.")

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("dashboard.change_apitoken")
