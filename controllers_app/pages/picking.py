"""The cluster picker, which keeps the pages that list things to one cluster."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import NamedTuple

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controllers_app.models.managers import clusters
from controllers_app.search.owners import check_cluster
from core_app import scoping
from core_app.validation import ActionError

COOKIE = "pilothouse_cluster"
_KEPT_FOR = timedelta(days=30)
_OF_ONE_CLUSTER = ("pick", "cluster", "cursor", "controller")  # parameters that a pick drops

Page = Callable[[HttpRequest], HttpResponse]


class Picker(NamedTuple):
    chosen: str  # empty for all
    options: list[tuple[str, str]]  # each name, with the link that picks it


def picks_cluster(page: Page) -> Page:
    """`?pick=` is remembered, and `?cluster=` is for this address only."""

    @wraps(page)
    def narrowed(request: HttpRequest) -> HttpResponse:
        if "pick" in request.GET:
            return _remember(request, request.GET["pick"])
        with scoping.on_cluster(chosen := _chosen(request)):
            if names := clusters().names:
                options = [(name, _address(request, pick=name)) for name in ("", *names)]
                request.picker = Picker(chosen, options)  # type: ignore[attr-defined]
            return page(request)

    return narrowed


def _chosen(request: HttpRequest) -> str:
    if "cluster" in request.GET:
        try:
            return check_cluster(request.GET["cluster"])
        except ActionError as error:
            raise BadRequest(error) from None
    if "cluster:" in request.GET.get("q", ""):
        return ""  # The search says which.
    remembered = request.COOKIES.get(COOKIE, "")
    return remembered if remembered in clusters().names else ""


def _remember(request: HttpRequest, name: str) -> HttpResponse:
    response = redirect(_address(request))
    if name in clusters().names:
        secure = request.is_secure()
        response.set_cookie(COOKIE, name, _KEPT_FOR, secure=secure, httponly=True, samesite="Lax")
    else:
        response.delete_cookie(COOKIE, samesite="Lax")
    return response


def _address(request: HttpRequest, **more: str) -> str:
    query = request.GET.copy()
    for name in _OF_ONE_CLUSTER:
        query.pop(name, None)
    if "cluster:" in (search := query.get("q", "")):
        query["q"] = " ".join(w for w in search.split() if not w.lstrip("-").startswith("cluster:"))
    query.update(more)
    return f"{request.path}?{query.urlencode()}".removesuffix("?")
