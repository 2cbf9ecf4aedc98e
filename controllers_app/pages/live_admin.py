"""Lets the admin show a row's live state, worked out by the same code as on the other pages."""

from typing import Any

from django.http import HttpRequest
from django.utils.html import format_html
from django.utils.safestring import SafeString

from core_app.pages.read_only import ReadOnlyAdmin
from core_app.paging import Row
from core_app.templatetags.ui import badge


def state_badge(state: str, detail: str = "") -> SafeString:
    if not detail:
        return badge(state)
    return format_html('{}<div class="row-detail">{}</div>', badge(state), detail)


class LiveAdmin(ReadOnlyAdmin[Row]):
    """An admin with a `state` column, which also comes first on the page of one row."""

    readonly_fields = ["state"]

    def has_action_for(self, row: Row) -> bool:
        """Return whether any of the list's actions can work on the row."""
        return True

    def action_checkbox(self, obj: Row) -> Any:
        return super().action_checkbox(obj) if self.has_action_for(obj) else ""

    def get_fields(self, request: HttpRequest, obj: Row | None = None) -> Any:
        return ["state", *(each for each in super().get_fields(request, obj) if each != "state")]
