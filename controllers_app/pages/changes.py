"""The history of changes to observed objects."""

from django.http import HttpRequest, HttpResponse

from controllers_app.models import Change, ObservedKind
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.history import history_gaps
from controllers_app.search.changes import CHANGE_SEARCH
from core_app.pages.folding import Folding
from core_app.pages.searching import HistoryPage
from core_app.pages.serving import view

CHANGES = Folding(failures=())
_PAGE = HistoryPage(
    "controllers_app/history/changes.html",
    CHANGE_SEARCH,
    CHANGES,
    "kind",
    owners=lambda: ObservedKind.objects.values_list("pk", "kind"),
    listed_owners=lambda: ObservedKind.objects.values_list("kind", flat=True),
    outcomes=Change.Type.values,
    outcome_field="type",
)


@view("GET")
@with_cluster_picker
def change_history(request: HttpRequest, cluster: str) -> HttpResponse:
    return _PAGE.respond(request, cluster, history_gaps)
