"""The requests that `benchmarks.pages` times: every page and list, and the hardest searches."""

from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlencode

from benchmarks.feeder import Feeder
from controllers_app.models import Deploy, Finding, Reconcile, RelatedObject
from core_app import paging


class Visit(NamedTuple):
    label: str
    path: str
    headers: dict[str, str]
    user: str = "admin"  # Any other has only a grant, on the operator of the same name.
    is_judged: bool = False  # Whether the manager of the 50,000 objects is leading.


def _visit(path: str, label: str = "", **query: object) -> Visit:
    shown = " ".join([path, *(f"{name}={value}" for name, value in query.items())])
    return Visit(label or f"`{shown}`", f"{path}?{urlencode(query)}", {})


def _object_lists() -> Iterator[Visit]:
    judged = [
        _visit("/objects/"),
        _visit("/objects/", health="healthy"),
        _visit("/objects/", kind="Shelf3", health="degraded"),
        _visit("/objects/", namespace="team-7"),
        _visit("/objects/", name="shelf"),
        _visit("/objects/", cluster="east"),
        _visit("/objects/", "`/objects/`, granted catalog")._replace(user="catalog"),
        _visit("/api/v1/objects/"),
        _visit("/api/v1/objects/", health="degraded,progressing", operator="catalog"),
    ]
    yield from (each._replace(is_judged=True) for each in judged)
    yield _visit("/objects/", "`/objects/`, all unknown")


def visits(feeder: Feeder) -> Iterator[Visit]:
    hot, quiet = feeder.traffic.hot, feeder.traffic.quiet
    run = Reconcile.objects.filter(name=hot["name"])[0]
    busiest = f"/controllers/{run.controller_id}/"
    oldest = Reconcile.objects.reverse()[:1000]

    for path in ("/", "/controllers/", "/webhooks/"):
        yield _visit(path)
        yield _visit(path, period="30d")
    yield _visit("/controllers/", period="6h")  # the longest that is read by the minute
    yield _visit(busiest, "A controller")
    yield _visit(f"/history/{run.pk}/", "A reconcile")
    yield _visit(f"/findings/{Finding.objects.earliest('first_seen').pk}/", "A finding")
    yield _visit("/object/", "An object in a hot loop", **hot)
    yield _visit("/object/", "A quiet object", **quiet)
    yield _visit("/object/", "A namesake of the hot object", **{**hot, "kind": "Gadget"})
    written = RelatedObject.objects.exclude(written_at=None).order_by("-written_at")
    yield _visit("/object/", "A child", **written.values(*hot)[0])
    yield _visit("/find/", "A name that is not found", q="widget-9999999")
    yield _visit(f"/deploys/{Deploy.objects.earliest('at').pk}/", "A deploy")
    yield from map(_visit, ("/deploys/", "/api/v1/deploys/"))
    yield from _object_lists()
    yield _visit("/api/v1/explain/", "`explain/`", **hot)
    yield from map(_visit, ("/findings/", "/conflicts/", "/audit/", "/tokens/", "/metrics"))

    yield _visit("/history/")
    yield _visit("/history/", "History, far back", cursor=paging.cursor_of(list(oldest)[-1]))
    for search in (
        f"name:{hot['name']}",
        "-outcome:success,requeue,stale,gone",
        "namespace:team-0 outcome:terminal",
        "controller:widget kind:Gadget",
        "operator:shop until:3d refused",
        "since:deploy outcome:error",
        "controller:widget",
        "controller:widget outcome:error",
        "namespace:team-0 controller:widget",
        "kind:Widget namespace:team-59",
        "nowhere",  # in no record
        quiet["name"],  # in about 50
        "refused",  # in 0.5%
        "topic-",  # in 3%
        "scaled",  # in half of them, in a log
        "success",  # in nearly all
        "scaled refused",
        '"refused to connect" namespace:team-0',
        "zq",  # too short for an index, and in no record
    ):
        yield _visit("/history/", q=search)
    for operator, cluster in (("shop", "east"), ("billing", "west")):  # a busy and a quiet one
        for path, search in (("/", ""), *(("/history/", q) for q in ("", "refused", "scaled"))):
            query = {"q": search} if search else {}
            yield _visit(path, **query, cluster=cluster)
            granted = _visit(path, **query)
            yield granted._replace(label=f"{granted.label}, granted {operator}", user=operator)
    yield _visit("/history/admissions/")
    yield _visit("/history/admissions/", q="user:deployer-0 operation:create allowed:false")
    suggest = {"HX-Request": "true", "HX-Target": "suggestions"}
    yield _visit("/history/", "Suggestions", q="name:w")._replace(headers=suggest)

    yield _visit("/admin/controllers_app/reconcile/")
    yield _visit(
        "/admin/controllers_app/reconcile/",
        "The admin's reconciles, filtered",
        outcome__exact="success",
        controller__id__exact=run.controller_id,
    )
    yield _visit("/admin/webhooks_app/admission/")

    for name in ("managers", "controllers", "pauses", "webhooks", "conflicts", "findings", "audit"):
        yield _visit(f"/api/v1/{name}/")
    for path in ("/api/v1/reconciles/", "/api/v1/admissions/"):
        yield _visit(path)
        yield _visit(path, page_size=1000)
        yield _visit(path, q="nowhere")
        yield _visit(path, q="replicas")
    yield _visit("/api/v1/reconciles/", outcome="error,timeout,terminal", namespace="team-0")
