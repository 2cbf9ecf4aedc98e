"""The audit log's page."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.models import AuditEntry
from core_app import paging
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import choice_parameter, view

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
    rows = AuditEntry.objects.all()
    if topic := choice_parameter(request, "topic", _TOPICS):
        rows = rows.filter(action__in=_TOPICS[topic])
    entries, cursor = paging.page(rows, request.GET.get("cursor", ""), PAGE_ROWS)
    context = {"entries": entries, "cursor": cursor, "topic": topic, "topics": list(_TOPICS)}
    return render(request, "controllers_app/audit.html", context)
