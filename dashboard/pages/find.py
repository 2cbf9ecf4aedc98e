"""The box on every page: from `kind/name`, `namespace/name` or a bare name to an object's page."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from controllers_app.explain.asking import Asker
from controllers_app.explain.kinds import KnownKind, find_kind, known_kinds
from controllers_app.explain.targets import Target, matches, near, target_of
from controllers_app.fleet.status import Fleet
from controllers_app.pages.cluster_picker import with_cluster_picker
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.serving import search_link, view
from core_app.search.query import SearchError, check_text
from core_app.templatetags.links import object_url
from core_app.validation import ActionError
from webhooks_app.models import Admission

NEAR_SHOWN = 20
_NAMESPACE_OPTION = re.compile(r"(?:^|\s)(?:-n|--namespace)[\s=]+(\S+)")


class Reading(NamedTuple):
    """One way to take what was typed."""

    kind: KnownKind | None
    namespace: str


@view("GET")
@with_cluster_picker
def find(request: HttpRequest, cluster: str) -> HttpResponse:
    text = request.GET.get("q", "").strip()
    try:
        check_text(text)
    except SearchError as error:
        raise BadRequest(error) from None
    option = _NAMESPACE_OPTION.search(text)
    if not (parts := re.findall(r"[^\s/]+", _NAMESPACE_OPTION.sub(" ", text))):
        return redirect("objects")
    *before, name = parts
    asker, kinds = Asker(Fleet(cluster=cluster)), known_kinds()
    readings = list(_readings(before, option[1] if option else "", kinds))
    candidates = (each for reading in readings for each in matches(name, *reading, asker))
    found = list(dict.fromkeys(candidates)) or _admitted(name, readings, cluster)
    if not found:  # the page of a kind's missing object says so, and offers near names
        found = [
            Target(kind, "" if kind.namespaced is False else namespace or "default", name)
            for kind, namespace in readings
            if kind
        ]
    if len(found) == 1:
        return redirect(object_url(found[0], found[0]))
    if not found and (len(parts) > 3 or re.search('[:"]', text)):
        return redirect(search_link("history", text))
    context = {
        "text": text,
        "found": found,
        "near": [] if found else near(name, cluster, most=NEAR_SHOWN),
        "about_kind": "" if found or not before else _why_no_kind(before[0], kinds),
        "history_url": search_link("history", text),
        "still": True,
    }
    return render(request, "dashboard/find.html", context)


def _readings(words: list[str], namespace: str, kinds: list[KnownKind]) -> Iterator[Reading]:
    """`words` come before the name: a kind, a namespace, or both in either order."""
    if len(words) > 2:
        return
    for index, word in enumerate(words):
        other = words[1 - index] if len(words) == 2 else namespace
        yield from (Reading(kind, other) for kind in kinds if kind.is_called(word))
    if len(words) < 2:
        yield Reading(None, words[0] if words else namespace)


def _admitted(name: str, readings: list[Reading], cluster: str) -> list[Target]:
    """Objects that only a webhook has seen."""
    columns = ("api_version", "kind", "namespace", "name")
    admissions = filter_by_cluster(Admission.objects.filter(name=name), cluster)
    seen = (target_of(*each) for each in admissions.values_list(*columns)[:200])
    return [
        each
        for each in dict.fromkeys(seen)
        if any(r.kind in (None, each.of) and r.namespace in ("", each.namespace) for r in readings)
    ]


def _why_no_kind(word: str, kinds: list[KnownKind]) -> str:
    try:
        find_kind(word, among=kinds)
    except ActionError as error:
        return str(error)
    return ""
