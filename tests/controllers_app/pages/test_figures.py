"""For random histories and searches, every figure agrees with a count made from the records."""

import csv
import io
import random
import re
import time
from collections import Counter
from datetime import UTC, datetime
from html import unescape
from urllib.parse import urlencode

import pytest

from controllers_app.models import Reconcile
from core_app.pages import folding
from core_app.pages.activity import PERIODS
from core_app.search import counting
from dashboard.pages import timeline
from tests.support import factories as make
from tests.support.pages import Html, object_url

pytestmark = pytest.mark.django_db

FAILED = ("error", "timeout", "terminal")
ANSWERS = {
    "allowed": {},
    "patched": {"paths": ["spec.size"]},
    "denied": {"allowed": False, "code": 403, "message": "boom"},
    "error": {"allowed": False, "code": 500, "message": "late"},
    "ignored": {"code": 500, "message": "late"},
    "unanswered": {"code": 0, "message": "late"},
}


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(folding, "MAX_FOLDED", 70)
    monkeypatch.setattr(timeline, "MAX_FOLDED", 20)


def history(rng, shop, size=240):
    """Bursts and ties, over spans from minutes to weeks."""
    now, records = int(time.time()), []
    while len(records) < size:
        at = now - rng.randint(0, rng.choice([1000, 4000, 90_000, 40 * 86_400]))
        key = {"namespace": rng.choice(["prod", "test"]), "name": rng.choice(["one", "pay"])}
        for _ in range(rng.choice([1, 1, 2, 9])):
            at -= rng.choice([0, 0, 1, 45])
            outcome = rng.choice(["success"] * 4 + ["requeue", *FAILED])
            error = rng.choice(["boom", "late"]) if outcome in FAILED else ""
            owner, answer = rng.choice(["widget", "gadget"]), rng.choice(list(ANSWERS))
            records += [
                make.reconcile(
                    **key, started_at=at, controller=owner, outcome=outcome, error=error
                ),
                make.admission(**key, started_at=at, path=f"/{owner}", **ANSWERS[answer])
                | {"outcome": answer},
            ]
    shop.store(*records)
    return records


def search(rng, records):
    """A query, and the records that it must find."""
    one, owner = rng.choice(records), "controller" if "controller" in records[0] else "path"
    outcomes = {rng.choice(records)["outcome"] for _ in range(3)}
    since, until = sorted(rng.choice(records)["started_at"] for _ in range(2))
    printed = {
        at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC" for at in (since, until)
    }
    terms = {
        f"{owner}:{one[owner]}": lambda r: r[owner] == one[owner],
        f"outcome:{','.join(sorted(outcomes))}": lambda r: r["outcome"] in outcomes,
        f"-outcome:{one['outcome']}": lambda r: r["outcome"] != one["outcome"],
        "-ns:test": lambda r: r["namespace"] != "test",
        "prod/pay": lambda r: (r["namespace"], r["name"]) == ("prod", "pay"),
        "boom": lambda r: "boom" in (r.get("error"), r.get("message")),
        f"since:{printed[since]}": lambda r: r["started_at"] >= since,
        f"until:{printed[until]}": lambda r: r["started_at"] < until,
    }
    chosen = rng.sample(list(terms), rng.randint(0, 3))
    return " ".join(chosen), [r for r in records if all(terms[term](r) for term in chosen)]


def pages(client, url):
    while url:
        yield (response := client.get(url))
        older = re.search(r'<a [^>]*rel="next"[^>]*>', response.text)
        url = older and url.partition("?")[0] + unescape(re.search('href="(.*?)"', older[0])[1])


def listed(client, url):
    return [fold for response in pages(client, url) for fold in response.context["page"].folds]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("kind", "page", "owner"),
    [("reconcile", "/history/", "controller"), ("admission", "/history/admissions/", "path")],
)
def test_total_side_counts_list_folds_and_csv(viewer, shop, seed, kind, page, owner):
    rng = random.Random(seed)
    records = [record for record in history(rng, shop) if record["type"] == kind]
    for _ in range(4):
        text, truth = search(rng, records)
        url = f"{page}?{urlencode({'q': text})}"
        response = viewer.get(url)
        assert Html(response, "total").text == str(len(truth)), text
        facets = response.context["facets"].values()
        for field, options in zip(("outcome", owner), facets, strict=True):
            assert all(each.total or each.chosen for each in options), text
            counts = {each.value: int(each.total or 0) for each in options}
            assert Counter(counts) == Counter(record[field] for record in truth), text

        times = sorted((record["started_at"] for record in truth), reverse=True)
        unfolded = listed(viewer, f"{url}&fold=off")
        assert [fold.newest.started_at.timestamp() for fold in unfolded] == times
        assert sum(fold.count for fold in listed(viewer, url)) == len(truth)
        export = viewer.get(f"/api/v1/{kind}s/export.csv", {"q": text})
        rows = csv.DictReader(io.StringIO(b"".join(export.streaming_content).decode("utf-8-sig")))
        assert [int(row["id"]) for row in rows] == [fold.newest.pk for fold in unfolded]

        links = [a["href"] for a in Html(response).all("a", **{"class": "count"})]
        folds = [fold for fold in response.context["page"].folds if fold.count > 1]
        for link, fold in list(zip(links, folds, strict=True))[:3]:
            opened = [each.newest for each in listed(viewer, link)]
            assert (len(opened), opened[0], opened[-1]) == (fold.count, fold.newest, fold.oldest)
            assert fold.seconds == (opened[0].started_at - opened[-1].started_at).total_seconds()


@pytest.mark.parametrize("seed", range(2))
def test_figures_charts_and_the_searches_that_they_link_to(viewer, shop, seed, monkeypatch):
    monkeypatch.setattr(folding, "MAX_FOLDED", 1)  # Only totals are read, so render few rows.
    shop.report(controllers=[make.controller("widget"), make.controller("gadget")])
    records = history(random.Random(seed), shop)
    for period in PERIODS:
        before, response = time.time(), viewer.get("/", {"period": period.key})
        start = response.context["period"].window.start
        assert start <= time.time() - period.length.total_seconds()
        assert start > before - period.length.total_seconds() * 1.07
        runs, calls = (
            [r["outcome"] for r in records if r["type"] == kind and r["started_at"] >= start]
            for kind in ("reconcile", "admission")
        )
        failed = sum(outcome in FAILED for outcome in runs)
        truth = [len(runs), failed, len(calls), calls.count("denied") + calls.count("error")]
        links = [a["href"] for a in Html(response, "figures").all("a")]
        assert [int(Html(viewer.get(link), "total").text) for link in links] == truth
        words = Html(response, "figures").text.split()
        labels = ("Reconciles", "Failed", "calls", "Refused")
        assert [int(words[words.index(label) + 1]) for label in labels] == truth
        bars = response.context["activity"].rate.legend
        assert {series.label: sum(series.counts) for series in bars} == Counter(runs)

        response = viewer.get("/controllers/", {"period": period.key})
        start = response.context["period"].window.start
        truth = Counter(
            r["controller"] for r in records if "controller" in r and r["started_at"] >= start
        )
        rows = response.context["rows"]
        assert Counter({row.status.controller.name: row.stats.total for row in rows}) == truth


@pytest.mark.parametrize("seed", range(3))
def test_an_objects_timeline_pages_through_everything_once(viewer, shop, seed):
    records = history(random.Random(seed), shop, size=600)
    truth = Counter(r["type"] for r in records if (r["namespace"], r["name"]) == ("prod", "pay"))
    found, times = Counter(), []
    for response in pages(viewer, object_url("pay", namespace="prod")):
        for event in response.context["events"]:
            found[event.type] += event.item.count
            times.append(event.at)
    assert found == truth
    assert times == sorted(times, reverse=True)


@pytest.mark.parametrize(
    ("text", "total", "shown"),
    [
        ("", "11", {"success": "9", "error": "2", "widget": "6", "gadget": "5"}),
        ("controller:gadget", "5", {"success": "3", "error": "2", "gadget": "5"}),
        ("outcome:success since:1h", "9", {"success": "9", "widget": "6", "gadget": "3"}),
        ("controller:Widget", "6", {"success": "6", "widget": "6"}),
        ("controller:shop/widget ns:default", "6", {"success": "6", "widget": "6"}),
        ("boom", "2", {"error": "2", "gadget": "2"}),
        ("pay", "over 5", {}),
    ],
)
def test_a_count_is_exact_or_says_that_it_is_over_the_cap(
    viewer, shop, monkeypatch, text, total, shown
):
    monkeypatch.setattr(counting, "MAX_COUNT", 5)
    gadget = {"controller": "gadget", "name": "pay"}
    shop.store(
        *(make.reconcile(**gadget, outcome="error", error="boom") for _ in range(2)),
        *(make.reconcile(**gadget) for _ in range(3)),
        *(make.reconcile(name="pay") for _ in range(6)),
    )
    response = viewer.get("/history/", {"q": text})
    facets = [facet for options in response.context["facets"].values() for facet in options]
    assert Html(response, "total").text == total
    assert {facet.value: facet.total for facet in facets if facet.total} == shown
    assert (b"Narrow it to see a count" in response.content) == (not shown)


def test_the_total_leaves_out_pruned_records_that_the_charts_still_count(viewer, shop):
    shop.store(make.reconcile(name="pruned"), make.reconcile(name="kept"))
    Reconcile.objects.filter(name="pruned").delete()
    assert Html(viewer.get("/history/"), "total").text == "1"
