"""The Django admin's title, and its pages for users, groups, grants and API tokens."""

from collections.abc import Callable, Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.utils import unquote
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.decorators import method_decorator

from controllers_app.models import Operator
from core_app.pages.read_only import ReadOnlyAdmin
from core_app.templatetags.ui import badge
from dashboard.accounts.forms import AddUserForm, ChangeUserForm, GrantForm
from dashboard.accounts.sso_expiry import is_sso_user, no_password_message, tokens_expire_at
from dashboard.accounts.tokens import revoke_token
from dashboard.models import ApiToken, Grant
from pilothouse.reports.text import counted

View = Callable[..., HttpResponseBase]

admin.site.site_header = admin.site.site_title = "Pilothouse admin"
admin.site.index_template = "admin/front_page.html"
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
            # Reading the messages discards the success message.
            list(messages.get_messages(request))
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
    add_form = AddUserForm
    form = ChangeUserForm
    list_display = ["username", "signs_in_with", "is_active", "is_staff", "is_superuser"]
    list_select_related = ["identity"]

    @admin.display(description="Signs in with")
    def signs_in_with(self, user: User) -> str:
        if is_sso_user(user):
            return "Single sign-on"
        return "A password" if user.has_usable_password() else "A sign-in link"

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        """Offer no password for a single sign-on user, as the sign-in form would refuse it."""
        fieldsets = super().get_fieldsets(request, obj)
        if not is_sso_user(obj):
            return fieldsets
        return [(None, {"fields": ["username", "signs_in_with"]}), *fieldsets[1:]]

    def user_change_password(
        self,
        request: HttpRequest,
        id: str,  # noqa: A002 - Django passes it by this name
        form_url: str = "",
    ) -> HttpResponse:
        user = self.get_object(request, unquote(id))
        if user and is_sso_user(user) and self.has_change_permission(request, user):
            messages.error(request, no_password_message(user.username))
            return redirect("admin:auth_user_change", user.pk)
        return super().user_change_password(request, id, form_url)

    @admin.action(description="Deactivate selected users", permissions=["change"])
    def deactivate(self, request: HttpRequest, queryset: QuerySet[User]) -> None:
        users = list(queryset.filter(is_active=True))
        for user in users:
            user.is_active = False
            user.save(update_fields=["is_active"])
        if users:
            messages.success(request, f"Deactivated {counted(len(users), 'user')}.")
        else:
            messages.warning(request, "Nothing was changed: no selected user was active.")

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> list[str]:
        """Lock a single sign-on user's groups, which are replaced at each sign-on."""
        return ["groups", "signs_in_with"] if is_sso_user(obj) else []

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Let a user's tokens be deleted with the user. The admin cannot delete a token alone."""
        listed, counts, forbidden, protected = super().get_deleted_objects(objs, request)
        return listed, counts, forbidden - {ApiToken._meta.verbose_name}, protected


@admin.register(Grant)
class GrantAdmin(admin.ModelAdmin[Grant]):
    form = GrantForm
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
        "state",
        "prefix",
        "created_at",
        "expires_at",
        "last_used_at",
    ]
    list_select_related = ["user__identity"]
    list_filter = [("revoked_at", admin.EmptyFieldListFilter), "user"]
    actions = ["revoke"]

    def state(self, token: ApiToken) -> str:
        if token.revoked_at or not token.user.is_active:
            return badge("revoke-token", "revoked")
        ends = filter(None, (token.expires_at, tokens_expire_at(token.user)))
        if any(end <= timezone.now() for end in ends):
            return badge("expire", "expired")
        return badge("ok", "valid")

    def hidden_fields(self, request: HttpRequest, row: ApiToken | None = None) -> Sequence[str]:
        return ("digest",)

    @admin.action(description="Revoke selected tokens", permissions=["revoke"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[ApiToken]) -> None:
        revoked = sum(revoke_token(token, by=request.user.get_username()) for token in queryset)
        if revoked:
            messages.success(request, f"Revoked {counted(revoked, 'token')}.")
        else:
            messages.warning(request, "Nothing was changed: those tokens were revoked already.")

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return request.user.has_perm("dashboard.change_apitoken")
