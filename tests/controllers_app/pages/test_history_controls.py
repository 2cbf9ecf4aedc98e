"""The time picker, the tabs and the notices of the three History pages."""

import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from core_app.pages.time_picker import TimePicker
from core_app.search.query import Query
from tests.support import factories as make
from tests.support.page_fixtures import signed_in
from tests.support.pages import Html, text

TABS = ["/history/", "/history/admissions/", "/history/changes/"]
EIGHT = datetime(2020, 1, 31, 8, tzinfo=UTC)


def search_in(url):
    return parse_qs(urlsplit(url).query).get("q", [""])[0]


def switch(client, response, tab):
    links = [a["href"] for a in Html(response, "head").all("a")]
    return client.get(next(link for link in reversed(links) if urlsplit(link).path == tab))


def box(response):
    return Html(response).all("input", id="search")[0]["value"]


@pytest.mark.parametrize("tab", TABS)
def test_a_range_becomes_terms_in_utc_and_replaces_the_last_one(viewer, shop, tab):
    for at in (EIGHT.timestamp() + seconds for seconds in (-1, 0, 59, 60)):
        shop.store(make.reconcile(started_at=at), make.admission(started_at=at), make.change(at=at))
    form = {"q": "since:1h ns:default", "from": "2020-01-31T08:00", "to": "2020-01-31T08:01"}
    response = viewer.get(tab, form | {"fold": "off"}, follow=True)
    assert box(response) == "namespace:default since:2020-01-31T08:00Z until:2020-01-31T08:01Z"
    assert [fold.count for fold in response.context["page"].folds] == [1, 1]
    inputs = Html(response, "time-picker").all("input", type="datetime-local")
    assert [each["value"] for each in inputs] == [form["from"], form["to"]]


def test_a_preset_keeps_the_rest_of_the_search_and_a_deploy_is_offered_once_there_is_one(
    viewer, shop
):
    def presets():
        html = Html(viewer.get("/history/", {"q": "until:2d at:2020-01-31 boom"}), "time-picker")
        return [search_in(a["href"]) for a in html.all("a")]

    assert presets() == ["boom", *(f"since:{age} boom" for age in ("15m", "1h", "6h", "24h", "7d"))]
    shop.report(revision="v1", leading_since=time.time())
    assert presets()[-1] == "since:deploy boom"


@pytest.mark.parametrize(
    ("terms", "label"),
    [
        ({}, "Any time"),
        ({"since": "1h"}, "Last hour"),
        ({"since": "90m"}, "Since 90m ago"),
        ({"until": "deploy"}, "Until the latest deploy"),
        ({"at": "2020-01-31"}, "At 2020-01-31"),
        ({"since": "2020-01-31T09:00+01:00"}, "Since 2020-01-31 08:00 UTC"),
        ({"until": "9999-12-31T23:59:59"}, "Until 9999-12-31 23:59:59 UTC"),
    ],
)
def test_the_picker_says_which_range_the_search_has(terms, label):
    picker = TimePicker(Query({name: (value,) for name, value in terms.items()}), EIGHT, True)
    assert picker.label == label
    assert picker.until_input in ("", "9999-12-31T23:59")


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ({"from": "2020-01-31T09:00", "to": "2020-01-31T08:00"}, "The time range is empty"),
        ({"from": "yesterday"}, "is not a time"),
        ({"from": "", "q": "colour:red"}, "is not a field"),
    ],
)
def test_a_bad_range_is_named(viewer, shop, form, words):
    response = viewer.get("/history/", form, follow=True)
    assert response.status_code == 400
    assert words in Html(response, "mistake").text


def test_tabs_keep_the_search_and_say_what_does_not_apply(viewer, shop):
    search = 'controller:widget outcome:error,timeout namespace:prod since:1h "a: b"'
    admissions = switch(viewer, viewer.get("/history/", {"q": search}), TABS[1])
    assert box(admissions) == 'outcome:error namespace:prod since:1h "a: b"'
    assert Html(admissions, "left-out").text.endswith(": controller:widget outcome:timeout")
    changes = switch(viewer, admissions, TABS[2])
    assert box(changes) == 'namespace:prod since:1h "a: b"'
    back = switch(viewer, changes, TABS[0])
    assert (box(back), Html(back, "left-out").text) == (search, "")


@pytest.mark.parametrize("term", ["path:/validate", "-user:system:admin", "repeats:1-2"])
def test_a_term_of_another_tab_never_becomes_a_word_to_look_for(viewer, shop, term):
    response = switch(viewer, viewer.get(TABS[1], {"q": term}), TABS[0])
    assert box(response) == ""
    assert Html(response, "left-out").text.endswith(term)


def test_the_first_line_counts_the_failures_and_leads_to_them(viewer, shop):
    now = time.time()
    shop.store(
        make.reconcile(outcome="error", started_at=now - 7300),
        make.reconcile(outcome="timeout", controller="gadget", started_at=now - 900),
        make.reconcile(outcome="error", controller="gadget", started_at=now - 130),
        make.reconcile(),
    )
    summary = Html(viewer.get("/history/"), "summary")
    assert summary.text == (
        "3 of 4 runs failed , most often in gadget . "
        "The first was 2 h ago , and the latest 2 min ago . Show only these"
    )
    assert text(viewer, summary.all("a")[0]["href"], "total") == "3"


def test_a_search_says_whose_logs_it_did_not_read(viewer, operator, shop):
    shop.store(make.reconcile(logs=[make.log_line("needle")]))
    make.Reporter("mill")

    def notice(client, url="/history/", q="needle"):
        return text(client, url, "unsearched", q=q)

    assert notice(viewer).startswith("Logs and tracebacks were not searched.")
    answers = (viewer.get("/api/v1/reconciles/", {"q": q}).json() for q in ("word", "name:one"))
    assert ["notice" in each for each in answers] == [True, False]
    mixed = signed_in(make.grantee(shop="viewer", mill="operator"))
    assert notice(mixed).startswith("Logs and tracebacks were searched only for mill.")
    assert not notice(signed_in(make.grantee("olga", shop="operator")))
    assert not notice(operator)
    assert not notice(viewer, q="name:one")
    assert not notice(viewer, TABS[1])


def test_the_list_of_keys_has_every_tab(viewer, shop):
    response = viewer.get("/history/")
    tabs = [a["data-key"] for a in Html(response).all("a") if "data-key" in a]
    words = Html(response, "keys").text.split()
    assert [words[index + 1] for index, word in enumerate(words) if word == "g"] == tabs != []
