"""One operator on two clusters, in the pages, the admin, the API and the commands."""

import re
from contextlib import suppress
from datetime import timedelta
from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from controllers_app.fleet.status import Fleet
from controllers_app.models import Controller, Pause
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.page_fixtures import signed_in
from tests.support.pages import busy_operator, page_urls

LISTS = ("/", "/findings/", "/controllers/", "/objects/", "/webhooks/", "/conflicts/", "/deploys/")
LISTS += ("/history/", "/history/admissions/", "/history/changes/")
ROUTES = ("operators", "controllers", "objects", "deploys", "webhooks", "conflicts", "findings")
ROUTES += ("reconciles", "admissions", "changes")


def running_on(name, operator="shop"):
    manager = make.Reporter(
        operator,
        on=make.cluster(name),
        webhooks=[make.webhook()],
        conflicts=[make.conflict()],
        findings=[make.finding()],
        revision="1",
        leading_since=1e9,
    )
    manager.store(make.reconcile(), make.admission(), make.change())
    return manager


@pytest.fixture
def oslo(db, settings):
    settings.ANSWER_WAIT = 0
    return running_on("oslo")


@pytest.fixture
def lima(oslo):
    return running_on("lima")


def content(client, url):
    """A page without its picker, which names every cluster."""
    response = client.get(url)
    assert response.status_code == 200, url
    return re.sub(r'(?s)<details id="cluster-picker".*?</details>', "", response.text)


def command(*words):
    out = StringIO()
    with suppress(SystemExit):  # `status` exits with 3 unless the verdict is green.
        call_command(*words, stdout=out)
    return out.getvalue()


def held_on():
    return sorted(name for status in Fleet().pauses for name in status.clusters)


def test_one_cluster_goes_unmentioned(oslo, operator):
    for url in (*LISTS, f"/controllers/{oslo.controller().pk}/pause/", "/metrics"):
        page = operator.get(url).text.replace("https://oslo:6443", "")
        assert ("oslo" in page, "cluster-picker" in page) == (False, False), url


def test_the_picker_narrows_every_list_and_is_remembered(oslo, lima, viewer):
    assert all("lima" in content(viewer, url) for url in LISTS)
    assert viewer.get("/history/?q=widget&cursor=x&pick=oslo").url == "/history/?q=widget"
    for url in (*LISTS, "/object/?kind=widget&name=one"):
        page = content(viewer, url)
        assert ("oslo" in page, "lima" in page) == (True, False), url
    assert "shop@lima" in content(viewer, f"/controllers/{lima.controller().pk}/")
    assert "shop@oslo" not in content(viewer, "/history/?q=cluster:lima")
    assert "name=one&amp;cluster=lima" in content(viewer, "/objects/?cluster=")
    assert viewer.get("/?cluster=nowhere").status_code == 400
    viewer.get("/?pick=")
    assert "lima" in content(viewer, "/controllers/")


def test_nothing_on_another_cluster_changes_a_page_that_has_the_picker(
    oslo, lima, viewer, monkeypatch
):
    """Counts and charts must be filtered too, though they name no cluster."""
    now = timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now + timedelta(seconds=1))
    pages = [url for url in page_urls(oslo) if "cluster-picker" in viewer.get(url).text]
    assert set(pages) > set(LISTS)
    urls = [
        *(*pages, "/find/?q=one-", "/find/?q=plain", "/object/?kind=widget&name=plain"),
        *("/metrics?cluster=oslo", "/api/v1/status/?cluster=oslo"),
        "/api/v1/explain/?kind=widget&name=one&cluster=oslo",
    ]
    viewer.get("/?pick=oslo")

    def read():
        csrf_token = r"[a-zA-Z0-9]{64}"
        return {url: re.sub(csrf_token, "", viewer.get(url, follow=True).text) for url in urls}

    before = read()
    busy_operator("billing", rows=2, on=make.cluster("lima")).go_silent()
    lima.report(scrapes=[make.scrape(), make.scrape("down", state="offline", controllers=[])])
    for url, page in read().items():
        assert page == before[url], url


def test_a_grant_covers_all_clusters_of_its_operator_and_shows_no_other(oslo, lima):
    running_on("quito", operator="billing")
    gail = signed_in(make.grantee(shop="operator"))
    for url in (*LISTS, "/metrics", "/?cluster=x", "/api/v1/status/?cluster=x"):
        page = gail.get(url).text
        assert ("oslo" in page, "lima" in page, "quito" in page) == (True, True, False), url
    offered = gail.get(
        "/history/?q=cluster:", headers={"HX-Request": "true", "HX-Target": "suggestions"}
    )
    assert ("lima" in offered.text, "quito" in offered.text) == (True, False)
    assert "cluster-picker" not in signed_in(make.grantee("bill", billing="viewer")).get("/").text


def test_the_api_has_the_cluster_as_a_field_and_a_filter(oslo, lima, operator):
    api = Api(operator.user)
    for route in ROUTES:
        assert {row["cluster"] for row in api.rows(f"{route}/")} == {"lima", "oslo"}, route
        assert {row["cluster"] for row in api.rows(f"{route}/", cluster="lima")} == {"lima"}, route
    assert [row["cluster_name"] for row in api.rows("managers/", cluster="lima")] == ["lima"]
    assert len(api.rows("reconciles/", q="controller:shop@lima/widget")) == 1
    answers = api.rows("explain/", kind="widget", name="one", cluster="lima")
    assert [each["cluster"] for each in answers] == ["lima"]
    assert {each["cluster"] for each in api.read("status/", cluster="lima")["problems"]} == {"lima"}
    export = b"".join(api.get("/api/v1/reconciles/export.csv?cluster=lima").streaming_content)
    assert [line.split(b",")[-2] for line in export.splitlines()] == [b"cluster", b'"lima"']
    metrics = api.get("/metrics?cluster=lima").text
    assert ('cluster="lima"' in metrics, "oslo" in metrics) == (True, False)


def test_metrics_that_cannot_be_read_are_reported_with_their_cluster(oslo, lima, viewer):
    oslo.report(scrapes=[make.scrape()])
    lima.report(scrapes=[make.scrape(state="offline", controllers=[], webhooks=[])])
    problems = Api(viewer.user).read("status/")["problems"]
    unread = [(p["operator"], p["cluster"]) for p in problems if p["code"] == "scrape-failing"]
    assert unread == [("theirs", "lima")]


def test_a_grant_on_a_scraped_operator_shows_nothing_of_its_scraper(oslo, lima):
    lima.report(scrapes=[make.scrape(), make.scrape("unseen")])
    scraped = Controller.objects.get(operator__name="theirs")
    gail = signed_in(make.grantee(theirs="viewer"))
    routes = (f"/api/v1/{route}/" for route in (*ROUTES, "managers", "status", "audit"))
    pages = {url: gail.get(url).text for url in (*LISTS, *routes, "/metrics")}
    pages["its page"] = content(gail, f"/controllers/{scraped.pk}/")
    assert "theirs" in pages["/controllers/"]
    for url, page in pages.items():
        assert not re.search(rf"shop|oslo|{lima.identity}|unseen", page), url


def test_an_operators_route_takes_its_name_alone_but_forgets_only_one_cluster(oslo, lima, operator):
    api = Api(operator.user)
    lima.stop()
    assert api.read("operators/shop/")["cluster"] == "oslo"
    assert api.delete("/api/v1/operators/shop/").status_code == 400
    assert api.delete("/api/v1/operators/shop/?cluster=lima").status_code == 204
    assert "cluster-picker" not in operator.get("/").text


def test_the_api_pauses_on_all_clusters_unless_one_is_named(oslo, lima, operator):
    api, body = Api(operator.user), {"controller": oslo.controller().pk, "reason": "why"}
    assert api.send("pauses/", body | {"cluster": "quito"}).status_code == 400
    one, every = (api.send("pauses/", body | more).json() for more in ({"cluster": "lima"}, {}))
    assert (one["cluster"], one["clusters"]) == ("lima", ["lima"])
    assert (every["cluster"], every["clusters"]) == (None, ["lima", "oslo"])
    for route in ("pauses/", "audit/"):
        assert [row["cluster"] for row in api.rows(route, cluster="oslo")] == [None]
        there = api.rows(route, controller=lima.controller().pk)
        assert [row["cluster"] for row in there] == [None, "lima"]


def test_a_pause_on_all_shows_its_whole_state_on_each_clusters_pages(oslo, lima, operator):
    url = f"/controllers/{oslo.controller().pk}/pause/"
    assert '<option value="oslo" selected>' in operator.get(url).text
    operator.post(url, {"reason": "why", "cluster": ""})
    lima.acknowledge()
    overview = content(operator, "/?cluster=lima")
    assert ("Pause of widget on every cluster" in overview, "Waiting" in overview) == (True, True)
    page = content(operator, f"/controllers/{lima.controller().pk}/")
    assert "for every object on every cluster." in page
    for shown in (page, content(operator, "/controllers/?cluster=lima")):
        assert 'hx-confirm="Resume widget for every object on every cluster?' in shown
        assert 'Resume on <span class="reach">all' in shown


def test_the_admin_ends_a_pause_on_all_only_if_all_are_selected(oslo, lima, operator):
    def act(action, *managers, **more):
        selected = [each.controller().pk for each in managers]
        form = {"action": action, "_selected_action": selected, **more}
        operator.post("/admin/controllers_app/controller/", form)
        return held_on()

    assert act("pause", lima, reason="why", only_selected="on") == ["lima"]
    assert act("pause", lima, reason="why") == ["lima", "lima", "oslo"]
    assert act("resume", lima) == ["lima", "oslo"]
    assert act("resume", lima, oslo) == []


def test_the_commands_pause_and_resume_on_one_cluster_or_on_all(oslo, lima):
    for where in (["--cluster=lima"], []):
        with pytest.raises(CommandError, match="Waiting to hear"):
            command("pause", "widget", "--reason=why", "--wait=0", *where)
    assert "(every object on every cluster): why" in command("resume", "widget", "--cluster=oslo")
    assert held_on() == ["lima", "lima", "oslo"]
    assert "(every object on lima): why" in command("resume", "widget")
    command("resume", "widget", "--cluster=lima")
    assert not Pause.objects.active().exists()


@pytest.mark.parametrize("words", ["status", "findings", "history", "why widget/one"])
def test_the_commands_name_the_cluster_and_take_one(oslo, lima, words):
    assert "lima" in command(*words.split())
    assert "lima" not in command(*words.split(), "--cluster=oslo")
    with pytest.raises(CommandError, match=r"No cluster is named 'olso'. Did you mean oslo\?"):
        command(*words.split(), "--cluster=olso")
