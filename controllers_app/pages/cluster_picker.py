"""The cluster picker: reads the chosen cluster from a request, and remembers it in a cookie."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controllers_app.models.managers import clusters
from controllers_app.search.owners import check_cluster

COOKIE = "pilothouse_cluster"
_MAX_AGE = timedelta(days=30)
# These query parameters lose their meaning when another cluster is picked.
_DROPPED_PARAMETERS = ("pick", "cluster", "cursor", "controller")


class Picker(NamedTuple):
    """What templates find in `request.picker`."""

    chosen: str  # The cluster's name, or "" for all clusters.
    options: list[tuple[str, str]]  # Each name and the URL that picks it. Empty with one cluster.


def with_cluster_picker(
    page: Callable[[HttpRequest, str], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Show the picker on a page, and pass the view the chosen cluster's name, or "" for all.

    The view filters its own querysets, with `filter_by_cluster`. `?pick=` stores a choice in the
    cookie, and `?cluster=` overrides the cookie for one request.
    """

    @wraps(page)
    def wrapper(request: HttpRequest) -> HttpResponse:
        if "pick" in request.GET:
            return _remember(request, request.GET["pick"])
        cluster, names = _chosen_cluster(request), clusters().names
        options = [(name, _current_url(request, pick=name)) for name in ("", *names) if names]
        request.picker = Picker(cluster, options)  # type: ignore[attr-defined]
        return page(request, cluster)

    return wrapper


def _chosen_cluster(request: HttpRequest) -> str:
    if "cluster" in request.GET:
        return check_cluster(request.GET["cluster"])
    if "cluster:" in request.GET.get("q", ""):
        return ""  # A search that names a cluster overrides the cookie.
    remembered = request.COOKIES.get(COOKIE, "")
    return remembered if remembered in clusters().names else ""


def _remember(request: HttpRequest, name: str) -> HttpResponse:
    response = redirect(_current_url(request))
    if name in clusters().names:
        secure = request.is_secure()
        response.set_cookie(COOKIE, name, _MAX_AGE, secure=secure, httponly=True, samesite="Lax")
    else:
        response.delete_cookie(COOKIE, samesite="Lax")
    return response


def _current_url(request: HttpRequest, **extra: str) -> str:
    """Return the request's URL without the parameters and search terms that imply a cluster."""
    query = request.GET.copy()
    for name in _DROPPED_PARAMETERS:
        query.pop(name, None)
    if "cluster:" in (search := query.get("q", "")):
        query["q"] = " ".join(w for w in search.split() if not w.lstrip("-").startswith("cluster:"))
    query.update(extra)
    return f"{request.path}?{query.urlencode()}".removesuffix("?")
