import pytest
from django.test import Client

from controllers_app.models import Reconcile
from dashboard.accounts.tokens import create_token
from dashboard.http.middleware import POLICY
from dashboard.pages import overview
from tests.support import factories as make
from tests.support.pages import HTMX, Html, busy_operator, object_url, page_urls, text

pytestmark = pytest.mark.usefixtures("no_checks_on_reads")
MARKUP = "\"'><marquee data-injected>{{ 7|add:7 }}&amp;"


def test_markup_stays_text_on_every_page(operator):
    shop = busy_operator(words=MARKUP)
    create_token(operator.user, MARKUP, by=MARKUP)
    run = Reconcile.objects.first()
    admin = [f"/admin/controllers_app/{url}/" for url in ("pause", f"reconcile/{run.pk}/change")]
    for url in [*page_urls(shop), object_url(f"widget {MARKUP}"), *admin]:
        html = Html(operator.get(url))
        assert not html.all("marquee"), url
        assert not any("data-injected" in attributes for _, attributes in html.elements), url
        assert MARKUP in html.text or url == "/controllers/", url


def test_markup_in_the_address_stays_text(operator, shop):
    pause = f"/controllers/{shop.controller().pk}/pause/"
    asked = [("/history/", "q"), ("/", "period"), ("/audit/", "topic"), (pause, "name")]
    asked += [("/findings/", "code")]
    for url, parameter in [*asked, ("/login/", "next"), ("/controllers/", "unknown")]:
        html = Html(operator.get(url, {parameter: MARKUP}))
        assert html.all("main")
        assert not html.all("marquee"), url


def test_pages_hold_nothing_inline_and_load_nothing_from_outside(operator):
    assert "unsafe" not in POLICY
    shop = busy_operator()
    for url in [*page_urls(shop), "/login/", "/nothing/", "/api/v1/docs/", "/admin/"]:
        for tag, attributes in Html(operator.get(url)).elements:
            assert tag != "style", url
            assert not [name for name in attributes if name.startswith(("style", "on", "hx-on"))]
            if tag in ("script", "link", "img"):
                source = attributes.get("src") or attributes["href"]
                assert source.startswith(("/static/", "/api/")), url


def test_every_static_file_that_a_page_names_is_served(operator, shop):
    html = Html(operator.get("/history/"))
    files = [a.get("src") or a["href"] for tag, a in html.elements if tag in ("script", "link")]
    assert len(files) > 10
    for file in files:
        response = operator.get(file)
        assert response.status_code == 200, file
        assert b"".join(response.streaming_content)


def test_viewers_see_no_logs_or_tracebacks_and_cannot_search_them(viewer, operator, shop):
    logs = [make.log_line("log-secret")]
    shop.store(make.reconcile(outcome="error", error="boom", traceback="trace-secret", logs=logs))
    run = Reconcile.objects.get()
    for url in (f"/history/{run.pk}/", f"/admin/controllers_app/reconcile/{run.pk}/change/"):
        for secret in (b"log-secret", b"trace-secret"):
            assert secret in operator.get(url).content
            assert secret not in viewer.get(url).content
    assert "needs the permission view_logs" in text(viewer, f"/history/{run.pk}/")
    assert "boom" in text(operator, "/history/", q="log-secret")
    assert "Nothing matches" in text(viewer, "/history/", q="log-secret")


def test_a_poll_gets_a_fragment_that_no_cache_may_give_for_the_page(viewer, shop):
    page, fragment = viewer.get("/controllers/"), viewer.get("/controllers/", headers=HTMX)
    assert Html(page).all("html")
    assert not Html(fragment).all("html")
    assert Html(fragment, "content").text == Html(page, "content").text
    assert "HX-Request" in fragment["Vary"]
    assert "no-store" in fragment["Cache-Control"]


@pytest.mark.parametrize(
    ("url", "status", "words"),
    [
        ("/nothing/", 404, "There is nothing at this address"),
        ("/history/999/", 404, "older than the history that is kept"),
        (f"/controllers/{10**30}/", 404, "Not found"),
        ("/?period=2h", 400, "'2h' is not a period. Choose from: 15m, 1h, 6h, 24h, 7d, 30d."),
        ("/history/?cursor=x", 400, "This is not a cursor"),
        ("/audit/?cursor=x", 400, "This is not a cursor"),
        ("/findings/?cursor=x", 400, "This is not a cursor"),
        ("/findings/?code=x", 400, "'x' is not a code"),
        ("/audit/?topic=x", 400, "'x' is not a topic"),
        ("/object/?kind=Widget", 400, "needs the object's name"),
        (object_url("a\0b"), 400, "needs the object's name"),
        ("/controllers/1/pause/", 403, "needs the permission pause_controller"),
    ],
)
def test_a_refusal_is_a_styled_page_that_names_the_cause(viewer, url, status, words):
    response = viewer.get(url)
    assert response.status_code == status
    assert words in Html(response).text
    assert Html(response).all("link", rel="stylesheet")


def test_a_crash_is_a_styled_page_that_gives_nothing_away(viewer, monkeypatch):
    def crash():
        raise RuntimeError("private detail")

    monkeypatch.setattr(overview, "Fleet", crash)
    client = Client(raise_request_exception=False)
    client.force_login(viewer.user)
    response = client.get("/")
    assert response.status_code == 500
    assert "Something went wrong" in Html(response).text
    assert b"private detail" not in response.content
    assert response["Content-Security-Policy"] == POLICY
