"""Template tags for links to objects and searches, and for buttons that need a permission."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django import template
from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from core_app import guard, permissions
from core_app.pages.folding import Fold
from core_app.pages.serving import permission_message, search_link
from core_app.scoping import ScopedModel
from core_app.search.query import Query
from pilothouse.reports.text import object_key

register = template.Library()

Keyed = Any  # A row or a dict that has a namespace and a name.


def _key(item: Keyed) -> tuple[str, str]:
    if isinstance(item, Mapping):
        return item["namespace"], item["name"]
    return item.namespace, item.name


@register.filter
def key(item: Keyed) -> str:
    return object_key(*_key(item))


@register.simple_tag(takes_context=True, name="object_url")
def object_url_here(context: template.Context, of_kind: Any, item: Keyed) -> str:
    """Return the object's URL on the picked cluster, or else on that of the row or the page."""
    picker = getattr(context.get("request"), "picker", None)
    cluster = picker.chosen if picker else ""
    if not cluster and (shell := context.get("shell")) and shell.has_clusters:
        rows = (of_kind, *map(context.get, ("run", "finding", "controller")))
        cluster = next((row.cluster_label for row in rows if isinstance(row, ScopedModel)), "")
    return object_url(of_kind, item, cluster)


def object_url(of_kind: Any, item: Keyed, cluster: str = "") -> str:
    """Return an object's URL. `of_kind` is any row or dict with an `api_version` and a `kind`."""
    namespace, name = _key(item)
    read = of_kind.__getitem__ if isinstance(of_kind, Mapping) else partial(getattr, of_kind)
    kind = {"api_version": read("api_version"), "kind": read("kind")}
    where = {"namespace": namespace, "name": name} | ({"cluster": cluster} if cluster else {})
    return f"{reverse('object')}?{urlencode(kind | where)}"


@register.simple_tag
def search_url(route: str, base: Query | str = "", **terms: object) -> str:
    """Return the URL of a history page that searches for `base` and the non-empty terms."""
    query = base if isinstance(base, Query) else Query()
    for name, values in terms.items():
        if values:
            listed = str(values).split(",") if name in ("outcome", "result") else [str(values)]
            query = query.with_term(name, *listed)
    return search_link(route, str(query))


@register.simple_tag
def fold_url(route: str, fold: Fold[Any], base: Query | str = "") -> str:
    """Return the URL that lists the records of a folded row.

    It keeps the words of the search, because a word can match only some of an object's repeats.
    """
    words = base.words if isinstance(base, Query) else ()
    query = Query({"repeats": (f"{fold.oldest.pk}-{fold.newest.pk}",)}, words)
    return f"{search_link(route, str(query))}&fold=off"


@register.simple_tag
def lacks(user: User, permission: str, row: ScopedModel | None = None) -> str:
    """Return a message if the user lacks the permission on the row, or else "".

    Without a row, the permission is lacking only if the user has it on no operator.
    """
    needed = getattr(permissions, permission)
    may = user.has_perm(needed, row) if row else guard.permitted_operators(user, needed)
    return "" if may else permission_message(needed)


@register.simple_tag
def disabled_unless(user: User, permission: str, row: ScopedModel) -> str:
    why = lacks(user, permission, row)
    return format_html('disabled title="{}"', why) if why else ""
