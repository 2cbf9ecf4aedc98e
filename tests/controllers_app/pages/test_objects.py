"""The health that the Objects page, `objects/` and the metrics show, and that they agree."""

import time

import pytest
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_counts import count_by_health
from controllers_app.models import Controller, Operator, Reconcile
from controllers_app.pages import objects
from tests.support import factories as make
from tests.support.pages import Html, freeze_time, text

pytestmark = pytest.mark.django_db

JUDGED = [make.judged(), make.judged("", kind="Gadget")]
OBSERVED = {"controller": "", "kind": "Gadget"}


@pytest.fixture
def shop(monkeypatch):
    reporter = make.Reporter(judged=JUDGED)
    freeze_time(monkeypatch)
    return reporter


@pytest.fixture
def mixed(shop):
    refused = [make.reason(message="The quota is used up."), make.reason(message="A lesser one.")]
    shop.store(
        make.reconcile(name="unjudged"),
        make.health(name="a-well"),
        make.health("progressing", name="slow"),
        make.health("terminating", name="leaving", namespace="prod"),
        make.health(None, name="deleted"),
        make.health(name="b-well", **OBSERVED),
        make.health("degraded", name="sick", reasons=refused, **OBSERVED),
    )


def api(client, **query):
    return client.get("/api/v1/objects/", query).json()


def names(client, url="/objects/", **query):
    links = Html(client.get(url, query or None), "objects").all("a")
    return [a["href"].rpartition("name=")[2] for a in links if "row-link" in a.get("class", "")]


def gauge(client):
    families = text_string_to_metric_families(client.get("/metrics").content.decode())
    samples = (s for family in families for s in family.samples if s.name == "pilothouse_objects")
    labels = ("operator", "controller", "kind", "health")
    return {tuple(s.labels[each] for each in labels): s.value for s in samples if s.value}


def test_reconciled_and_observed_objects_are_paged_together_worst_first(viewer, mixed):
    rows, page = [], api(viewer, page_size=2)
    while rows.extend(page["results"]) or page["next"]:
        page = viewer.get(page["next"]).json()
    assert [(row["name"], row["health"]) for row in rows] == [
        ("sick", "degraded"),
        ("unjudged", "unknown"),
        ("leaving", "terminating"),
        ("slow", "progressing"),
        ("a-well", "healthy"),
        ("b-well", "healthy"),
        ("deleted", None),
    ]
    absent = ("controller", "controller_id", "last_run", "last_outcome")
    assert [rows[0][each] for each in absent] == [None] * 4
    assert viewer.get(f"/api/v1/objects/{rows[0]['id']}/").json() == rows[0]
    assert names(viewer) == [row["name"] for row in rows[:-1]]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"health": "degraded,progressing"}, ["sick", "slow"]),
        ({"kind": "gadget", "failing": "false", "operator": "shop"}, ["sick", "b-well"]),
        ({"controller": "widget", "health": "healthy"}, ["a-well"]),
    ],
)
def test_the_api_filters_both_sorts_of_object(viewer, mixed, query, expected):
    assert [row["name"] for row in api(viewer, **query)["results"]] == expected


def test_a_reason_links_to_its_own_objects_run(viewer, shop):
    at = time.time()
    shop.store(*(make.reconcile(name=name, started_at=at) for name in ("other", "one", "third")))
    reasons = [make.reason(run_at=at, since=2_000_000_000), make.reason(run_at=at - 1)]
    shop.store(make.health("degraded", reasons=reasons))
    first, second = api(viewer, name="one")["results"][0]["reasons"]
    assert (first["run"], second["run"]) == (Reconcile.objects.get(name="one").pk, None)
    assert first["since"] == "2033-05-18T03:33:20Z"


@pytest.mark.parametrize(
    ("upset", "why"),
    [
        (lambda shop: shop.stop(), "No manager is running"),
        (lambda shop: shop.go_silent(), "silent"),
        (lambda shop: shop.fall_behind(), "are not being stored"),
        (lambda shop: shop.heartbeat(blocked=True), "blocking its event loop"),
        (lambda shop: shop.heartbeat(leader=False), "No manager of this operator is leading"),
        (lambda shop: shop.report(judged=JUDGED[1:]), "not judging"),
        (lambda shop: shop.report(judged=[make.judged(blind_because="No watch.")]), "No watch."),
        (lambda shop: shop.report(judged=[make.judged(since=time.time())]), "not judged this"),
    ],
)
def test_a_health_that_is_not_current_is_unknown_everywhere(viewer, shop, upset, why):
    shop.store(make.health("degraded", reasons=[make.reason(message="An old reason.")]))
    assert gauge(viewer) == {("shop", "widget", "Widget", "degraded"): 1}
    upset(shop)
    (row,) = api(viewer, health="unknown")["results"]
    assert (row["health"], row["reasons"], why in row["unknown_because"]) == ("unknown", [], True)
    page = text(viewer, "/objects/", health="unknown")
    assert ("Widget 1 unknown" in page, why in page, "An old reason." in page) == (
        True,
        True,
        False,
    )
    assert gauge(viewer) == {("shop", "widget", "Widget", "unknown"): 1}


def test_the_worst_kind_comes_first_and_each_count_lists_its_objects(viewer, mixed, monkeypatch):
    monkeypatch.setattr(objects, "_KINDS_SHOWN", 1)
    kinds = Html(viewer.get("/objects/"), "kinds")
    assert "Gadget 1 degraded 1 healthy 2 objects 1 more kind Widget 1 unknown" in kinds.text
    links = [a["href"] for a in kinds.all("a") if "badge" in a["class"]]
    assert [names(viewer, f"/objects/{link}") for link in links] == [
        [name] for name in ("sick", "b-well", "unjudged", "leaving", "slow", "a-well", "deleted")
    ]
    listed = text(viewer, "/objects/", "objects")
    assert ("The quota is used up." in listed, "A lesser one." in listed) == (True, False)
    assert gauge(viewer)["shop", "", "Gadget", "degraded"] == 1


def test_the_page_filters_by_controller_namespace_and_part_of_a_name(viewer, shop, mixed):
    assert names(viewer, name="WELL") == ["a-well", "b-well"]
    assert names(viewer, name="well", controller=shop.controller().pk) == ["a-well"]
    assert names(viewer, namespace="prod") == ["leaving"]
    assert "No object matches." in text(viewer, "/objects/", kind="Nothing")
    for wrong in ({"health": "fine"}, {"controller": "x"}, {"name": "a\0"}, {"name": "a" * 254}):
        assert viewer.get("/objects/", wrong).status_code == 400


def test_the_page_says_if_warning_events_are_not_read(viewer, shop):
    assert "Warning Events" not in text(viewer, "/objects/")
    shop.report(event_watch={"state": "forbidden", "detail": "", "rule": "resources: [events]"})
    page = text(viewer, "/objects/")
    assert "Warning Events are not being read" in page
    assert "resources: [events]" in page


def test_an_observed_object_lists_its_findings(viewer, shop):
    shop.store(make.health("degraded", **OBSERVED), make.health("degraded"))
    shop.report(judged=JUDGED, findings=[make.finding("degraded", controllers=[], kind="Gadget")])
    counts = {row["kind"]: len(row["findings"]) for row in api(viewer)["results"]}
    assert counts == {"Gadget": 1, "Widget": 0}


def test_an_object_that_waits_is_not_failing(viewer, shop):
    shop.store(*(make.reconcile(name=str(w), outcome="error", waiting=w) for w in (True, False)))
    assert [row["name"] for row in api(viewer, failing="true")["results"]] == ["False"]


def test_a_retired_operators_objects_leave_the_page_and_the_counts(viewer, shop):
    shop.store(make.health("degraded"))
    assert (names(viewer), len(gauge(viewer))) == (["one"], 1)
    Operator.objects.update(retired_at=timezone.now())
    assert (names(viewer), gauge(viewer)) == ([], {})


def several_controllers(*names, **options):
    controllers, judged = list(map(make.controller, names)), list(map(make.judged, names))
    return make.Reporter(controllers=controllers, judged=judged, **options)


def test_an_object_counts_once_by_its_worst_health_on_each_cluster(viewer):
    east = several_controllers("a", "b", "c", on=make.cluster("east"))
    west = several_controllers("a", on=make.cluster("west"))
    watcher = make.Reporter("watcher", on=make.cluster("east"), judged=[make.judged("")])
    healths = {"a": "healthy", "b": "degraded", "c": "progressing"}
    east.store(*(make.health(health, controller=name) for name, health in healths.items()))
    east.store(
        make.health(controller="a", name="two"), make.health(None, controller="b", name="two")
    )
    watcher.store(make.health(controller="", api_version="example.com/v2"))
    west.store(make.health(controller="a"))

    assert count_by_health(Managers()) == {"degraded": 1, "healthy": 2}
    assert count_by_health(Managers(cluster="east")) == {"degraded": 1, "healthy": 1}
    assert text(viewer, "/objects/", "headline") == "1 of 3 objects is degraded."
    assert text(viewer, "/objects/", "kinds").endswith("Widget 1 degraded 2 healthy 3 objects")
    assert len(names(viewer)) == 3
    listed = text(viewer, "/objects/", "objects", health="degraded")
    assert listed.endswith("one shop@east/b shop@east/a shop@east/c observed by watcher@east")
    assert names(viewer, health="progressing") == names(viewer, health="gone") == []
    assert len(names(viewer, health="progressing", controller=east.controller("c").pk)) == 1


def test_kinds_of_one_name_in_different_groups_are_apart(viewer, shop):
    other = {"api_version": "other.io/v1", "controller": ""}
    shop.report(judged=[make.judged(), make.judged(**other)])
    shop.store(make.health(), make.health("degraded", **other), make.health(name="two", **other))
    kinds = text(viewer, "/objects/", "kinds")
    assert "Widget.other.io 1 degraded 1 healthy 2 objects Widget.example.com 1 healthy" in kinds
    assert names(viewer, kind="Widget.other.io") == ["one", "two"]
    assert names(viewer, kind="widget") == ["one", "one", "two"]


def test_a_removed_controllers_objects_leave_every_count(viewer):
    shop = several_controllers("kept", "old")
    shop.store(make.health(controller="kept"), make.health("degraded", controller="old", name="b"))
    refused = make.controller("kept", key="kept#2", state="refused")
    shop.report(controllers=[make.controller("kept"), refused])
    assert (count_by_health(Managers()), len(gauge(viewer))) == ({"healthy": 1}, 1)
    assert names(viewer) == [row["name"] for row in api(viewer)["results"]] == ["one"]
    assert [row["name"] for row in api(viewer, controller="old")["results"]] == ["b"]
    assert Controller.objects.counted().count() == 1
    assert "/objects/?" not in viewer.get(f"/controllers/{shop.controller('old').pk}/").text


def test_a_controllers_objects_are_shown_whichever_cluster_is_picked(viewer):
    east, _ = (several_controllers("a", on=make.cluster(name)) for name in ("east", "west"))
    east.store(make.health(controller="a"))
    viewer.get("/objects/", {"pick": "west"})
    response = viewer.get("/objects/", {"controller": east.controller("a").pk}, follow=True)
    assert "Widget default/one" in Html(response, "objects").text


def test_the_controllers_pages_open_with_what_is_wrong(viewer):
    shop = several_controllers("a", "b")
    shop.store(make.health(controller="a"), make.health(controller="b"))
    assert text(viewer, "/controllers/", "headline") == "All 2 controllers are running."
    shop.store(make.health("degraded", controller="b", name="sick"))
    assert text(viewer, "/controllers/", "headline") == "Running with problems: b."
    pk = shop.controller("b").pk
    (link,) = Html(viewer.get("/controllers/"), f"controller-{pk}").all(
        "a", **{"class": "count tone-error"}
    )
    assert names(viewer, link["href"]) == ["sick"]
    assert text(viewer, f"/controllers/{pk}/", "headline").startswith("1 of 2 objects is degraded.")
    shop.report(findings=[make.finding(controllers=["b"])])
    assert "Hot loop in b for " in text(viewer, "/controllers/", f"controller-{pk}")
    shop.go_silent()
    assert text(viewer, "/controllers/", "headline") == "State unknown: a and b."
