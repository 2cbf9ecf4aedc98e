"""The find box, which leads from `kind/name`, `namespace/name` or a name to an object's page."""

import re
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from controllers_app.explain.kinds import KnownKind, find_kind, known_kinds
from controllers_app.explain.manager_client import ManagerClient
from controllers_app.explain.targets import Target, find_objects, make_target, similar_objects
from controllers_app.fleet.object_counts import DistinctObjects
from controllers_app.fleet.object_health import GONE
from controllers_app.fleet.status import Fleet
from controllers_app.pages.cluster_picker import with_cluster_picker
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.serving import search_link, view
from core_app.search.query import check_text
from core_app.templatetags.links import object_url
from core_app.validation import ActionError
from pilothouse.reports.health import WORST_FIRST
from webhooks_app.models import Admission

SIMILAR_SHOWN = 20
_NAMESPACE_OPTION = re.compile(r"(?:^|\s)(?:-n|--namespace)[\s=]+(\S+)")


class Interpretation(NamedTuple):
    """One possible meaning of the words that come before the name."""

    kind: KnownKind | None
    namespace: str


@view("GET")
@with_cluster_picker
def find(request: HttpRequest, cluster: str) -> HttpResponse:
    text = request.GET.get("q", "").strip()
    check_text(text)
    option = _NAMESPACE_OPTION.search(text)
    if not (parts := re.findall(r"[^\s/]+", _NAMESPACE_OPTION.sub(" ", text))):
        return redirect("objects")
    *before, name = parts
    client, kinds = ManagerClient(Fleet(cluster=cluster)), known_kinds()
    interpretations = list(_interpretations(before, option[1] if option else "", kinds))
    candidates = (each for one in interpretations for each in find_objects(name, *one, client))
    found = list(dict.fromkeys(candidates)) or _seen_by_webhooks(name, interpretations, cluster)
    if not found:  # An object's page explains that it is missing, and suggests similar names.
        found = [
            Target(kind, "" if kind.namespaced is False else namespace or "default", name)
            for kind, namespace in interpretations
            if kind
        ]
    if len(found) == 1:
        return redirect(object_url(found[0], found[0]))
    if not found and (len(parts) > 3 or re.search('[:"]', text)):
        return redirect(search_link("history", text))
    similar = [] if found else similar_objects(name, cluster, most=SIMILAR_SHOWN)
    context = {
        "text": text,
        "found": found,
        "similar": similar,
        "rows": _with_health(found or similar, client.fleet),
        "kind_error": "" if found or not before else _unknown_kind_message(before[0]),
        "history_url": search_link("history", text),
        "still": True,
    }
    return render(request, "dashboard/find.html", context)


def _with_health(targets: list[Target], fleet: Fleet) -> list[tuple[Target, str]]:
    """Pair each object with its worst health, or with "" if it has none. Sort the worst first."""
    rows = DistinctObjects(fleet).rows().filter(name__in={each.name for each in targets})
    columns = "shown_health", "api_version", "kind", "namespace", "name"
    # The worst health is read last, so it replaces better ones in the dict.
    judged = rows.order_by("-shown_health").values_list(*columns)
    ranks = {make_target(*identity): rank for rank, *identity in judged}
    labels = (*WORST_FIRST, "gone", "")
    ranked = sorted(((ranks.get(each, GONE + 1), each) for each in targets), key=itemgetter(0))
    return [(target, labels[rank]) for rank, target in ranked]


def _interpretations(
    words: list[str], namespace: str, kinds: list[KnownKind]
) -> Iterator[Interpretation]:
    """Interpret the words before the name as a kind, a namespace, or both in either order."""
    if len(words) > 2:
        return
    for index, word in enumerate(words):
        other = words[1 - index] if len(words) == 2 else namespace
        yield from (Interpretation(kind, other) for kind in kinds if kind.has_name(word))
    if len(words) < 2:
        yield Interpretation(None, words[0] if words else namespace)


def _seen_by_webhooks(
    name: str, interpretations: list[Interpretation], cluster: str
) -> list[Target]:
    """Return the matching objects that appear in admissions."""
    columns = ("api_version", "kind", "namespace", "name")
    admissions = filter_by_cluster(Admission.objects.filter(name=name), cluster)
    seen = (make_target(*each) for each in admissions.values_list(*columns)[:200])
    return [
        each
        for each in dict.fromkeys(seen)
        if any(
            r.kind in (None, each.known_kind) and r.namespace in ("", each.namespace)
            for r in interpretations
        )
    ]


def _unknown_kind_message(word: str) -> str:
    try:
        find_kind(word)
    except ActionError as error:
        return str(error)
    return ""
