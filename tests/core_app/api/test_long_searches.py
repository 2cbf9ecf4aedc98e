"""A search that runs out of time says how far it got, and going on from there misses nothing."""

import itertools
import time
from datetime import datetime

import pytest

from controllers_app.models import Reconcile
from controllers_app.search.reconciles import RECONCILE_SEARCH as SEARCH
from core_app import scoping
from core_app.search import scan
from tests.support import factories as make
from tests.support.pages import Html


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(scan, "SHORTEST_STRETCH", 4)
    monkeypatch.setattr(scan, "SECONDS", 0)


@pytest.fixture
def history(shop):
    """72 runs over 24 minutes, three at each instant. Only the oldest holds the word `needle`."""
    start = int(time.time()) - 24 * 60
    mixes = itertools.product(["success", "error", "gone"], "abc", ["widget", "gadget"], "wxyz")
    shop.store(
        *(
            make.reconcile(
                started_at=start + (n * 29 % 72) // 3 * 60,
                outcome=outcome,
                namespace=namespace,
                controller=controller,
                name=name,
                error="" if n else "needle",
            )
            for n, (outcome, namespace, controller, name) in enumerate(mixes)
        )
    )


def pages(client, **params):
    found = [client.read("reconciles/", **params)]
    while found[-1]["next"]:
        found.append(client.get(found[-1]["next"]).json())
    return found


@pytest.mark.parametrize("seconds", [0, 60])
@pytest.mark.parametrize(
    "text",
    [
        "",
        "needle",
        "nowhere",
        "name:x namespace:b",
        "name:w,z -outcome:success controller:gadget",
        "-namespace:a -name:y",
        "namespace:a,c since:1170s until:330s",
        "-since:630s outcome:gone",
        "controller:nobody",
        "-controller:nobody name:x",
    ],
)
def test_following_next_finds_each_match_once_and_in_order(
    text, seconds, viewer, history, monkeypatch
):
    monkeypatch.setattr(scan, "SECONDS", seconds)
    plain = Reconcile.objects.filter(
        SEARCH.condition(SEARCH.parse(text), logs=scoping.NO_OPERATORS)
    )
    found = [row["id"] for page in pages(viewer, q=text, page_size=3) for row in page["results"]]
    assert found == [row.pk for row in plain]


def test_the_api_says_how_far_back_an_unfinished_search_got(viewer, history):
    first, *_, last = pages(viewer, q="needle")
    assert first["results"] == []
    assert (
        datetime.fromisoformat(first["searched_back_to"]) == Reconcile.objects.all()[4].started_at
    )
    assert "searched_back_to" not in last


def test_a_field_with_few_records_is_searched_to_the_end_at_once(viewer, shop, history):
    shop.store(make.reconcile(name="rare", error="needle", started_at=time.time() - 3600))
    (page,) = pages(viewer, q="outcome:success name:rare needle")
    assert [row["name"] for row in page["results"]] == ["rare"]


def test_an_export_is_never_cut_short(viewer, history):
    assert b"needle" in viewer.get("/api/v1/reconciles/export.csv", {"q": "needle"}).getvalue()


def test_the_page_offers_the_rest_and_does_not_poll_it(client, viewer, history):
    client.force_login(viewer.user)
    first = client.get("/history/", {"q": "needle"})
    assert b"have not been searched" in first.content
    assert b"Nothing matches" not in first.content

    (link,) = Html(first, "unfinished").all("a")
    rest = client.get(f"/history/{link['href']}")
    assert [fold.newest.error for fold in rest.context["page"].folds] == ["needle"]
    assert b"have not been searched" not in rest.content
    assert b'hx-trigger="refresh"' in first.content
    assert b'hx-trigger="refresh"' not in rest.content
