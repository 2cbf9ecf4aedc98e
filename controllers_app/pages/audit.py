"""The audit log's page."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails

from controllers_app.models import AuditEntry
from controllers_app.search.actions import AUDIT_SEARCH
from core_app import paging
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import choice_parameter, view
from core_app.scoping import NO_OPERATORS
from core_app.search.query import SearchError

_Action = AuditEntry.Action
_TOPICS = {
    "pauses": [_Action.PAUSE, _Action.RESUME, _Action.EXPIRE, _Action.RESTORE],
    "reconciles": [_Action.RECONCILE],
    "access": [
        _Action.CREATE_TOKEN,
        _Action.REVOKE_TOKEN,
        _Action.CREATE_LOGIN_LINK,
        _Action.CREATE_ACCOUNT,
        _Action.CHANGE_ACCOUNT,
        _Action.DELETE_ACCOUNT,
        _Action.GRANT,
        _Action.REVOKE_GRANT,
    ],
    "findings": [_Action.ACKNOWLEDGE, _Action.UNACKNOWLEDGE],
    "forgetting": [_Action.FORGET],
}


@view("GET")
def audit_log(request: HttpRequest) -> HttpResponse:
    text, htmx = request.GET.get("q", ""), HtmxDetails(request)
    if htmx.target == "suggestions":
        suggestions = AUDIT_SEARCH.suggest(text)
        return render(request, "core_app/history/suggestions.html", {"suggestions": suggestions})

    rows = AuditEntry.objects.all()
    if topic := choice_parameter(request, "topic", _TOPICS):
        rows = rows.filter(action__in=_TOPICS[topic])
    error = ""
    try:
        rows = rows.filter(AUDIT_SEARCH.condition(AUDIT_SEARCH.parse(text), logs=NO_OPERATORS))
    except SearchError as mistake:
        rows, error = rows.none(), str(mistake)
    entries, cursor = paging.page(rows, request.GET.get("cursor", ""), PAGE_ROWS)
    context = {
        "entries": entries,
        "cursor": cursor,
        "topic": topic,
        "topics": list(_TOPICS),
        "text": text,
        "error": error,
    }
    # A page that refreshes itself would report any error status as a failing server.
    status = HTTPStatus.BAD_REQUEST if error and not htmx else HTTPStatus.OK
    return render(request, "controllers_app/audit.html", context, status=status)
