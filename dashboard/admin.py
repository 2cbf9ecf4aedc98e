"""The Django admin's name, and its list of API tokens. Users and groups are Django's own."""

from collections.abc import Sequence

from django.contrib import admin
from django.http import HttpRequest

from core_app.pages.read_only import ReadOnlyAdmin
from dashboard.models import ApiToken

admin.site.site_header = admin.site.site_title = "Pilothouse admin"
admin.site.index_title = "Users and records"
admin.site.enable_nav_sidebar = False  # the lists need the width


@admin.register(ApiToken)
class ApiTokenAdmin(ReadOnlyAdmin[ApiToken]):
    list_display = ["name", "user", "prefix", "created_at", "last_used_at", "revoked_at"]

    def hidden_fields(self, request: HttpRequest) -> Sequence[str]:
        return ("digest",)
