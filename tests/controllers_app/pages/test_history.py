import time
from urllib.parse import parse_qs, urlsplit

import pytest

from controllers_app.models import Reconcile
from controllers_app.pages import wording
from controllers_app.pages.history import RECONCILES
from core_app.pages import folding
from tests.support import factories as make
from tests.support.pages import HTMX, Html, text


def store(shop, *changes):
    """Reconciles a millisecond apart, oldest first."""
    start = time.time() - 10
    runs = (make.reconcile(started_at=start + n / 1000, **c) for n, c in enumerate(changes))
    shop.store(*runs)


def folds(client, url="/history/", **query):
    page = client.get(url, query or None).context["page"]
    return [(fold.newest.name, fold.newest.outcome, fold.count) for fold in page.folds]


def test_a_hot_loop_cannot_bury_a_rare_failure(viewer, shop):
    loops = [{"name": "hot"}, {"name": "hotter"}] * 200
    store(shop, {"name": "rare", "outcome": "error", "error": "boom"}, *loops)
    assert folds(viewer) == [
        ("hotter", "success", 200),
        ("hot", "success", 200),
        ("rare", "error", 1),
    ]
    assert "\N{MULTIPLICATION SIGN}200" in text(viewer, "/history/")
    assert [count for *_, count in folds(viewer, fold="off")] == [1] * folding.PAGE_ROWS


def test_records_of_one_instant_are_counted_once_across_two_reads(shop):
    now = time.time()
    shop.store(*(make.reconcile(started_at=now) for _ in range(9)))
    assert [f.count for f in RECONCILES.page(Reconcile.objects.all(), size=1).folds] == [9]


def test_a_recovery_between_two_failures_keeps_them_apart(viewer, shop):
    failure = {"outcome": "error", "error": "boom"}
    store(shop, failure, failure, {}, failure)
    assert folds(viewer) == [("one", "error", 1), ("one", "success", 1), ("one", "error", 2)]


def test_runs_with_different_causes_do_not_fold(viewer, shop):
    store(shop, {}, {"triggers": [make.trigger(paths=["spec.colour"])]}, {"uid": "another"})
    assert len(folds(viewer)) == 3


def test_a_growing_fold_keeps_its_row(viewer, shop):
    store(shop, {})
    before = viewer.get("/history/").context["page"].folds[0].key
    shop.store(make.reconcile())
    assert (
        Html(viewer.get("/history/"), f"run-{before}").text.count("\N{MULTIPLICATION SIGN}2") == 1
    )


def test_paging_counts_every_record_once(viewer, shop, monkeypatch):
    monkeypatch.setattr(folding, "MAX_FOLDED", 70)
    store(shop, *({"name": f"object-{n}"} for n in range(120)), *[{"name": "hot"}] * 100)
    url, counts = "/history/", []
    while url:
        counts.append(sum(count for *_, count in folds(viewer, url)))
        older = Html(viewer.get(url)).all("a", rel="next")
        url = older and "/history/" + older[0]["href"]
    assert counts == [70, 70, 50, 30]


def test_the_search_in_the_url_filters_the_rows_and_the_export(viewer, shop):
    store(shop, {}, {"name": "late", "outcome": "timeout", "error": "It timed out"})
    query = 'Controller: widget OUTCOME:error,timeout "timed out"'
    assert folds(viewer, q=query) == [("late", "timeout", 1)]
    links = [a["href"] for a in Html(viewer.get("/history/", {"q": query})).all("a", download=None)]
    assert len(links) == 2
    for link in links:
        exported = b"".join(viewer.get(link).streaming_content)
        assert b"late" in exported
        assert b"success" not in exported


def test_a_mistake_is_named_under_the_box_and_does_not_fail_a_poll(viewer, shop):
    response = viewer.get("/history/", {"q": "outcome:eror"})
    assert response.status_code == 400
    assert "Did you mean error?" in Html(response, "mistake").text
    assert Html(response).all("input", id="search", value="outcome:eror")
    assert viewer.get("/history/", {"q": "outcome:eror"}, headers=HTMX).status_code == 200


def test_a_count_adds_its_term_and_a_chosen_one_takes_it_out(viewer, shop):
    store(shop, {}, {"outcome": "error", "error": "boom"})
    html = Html(viewer.get("/history/", {"q": "result:error boom"}))

    def leads_to(value):
        return parse_qs(urlsplit(html.all("a", title=value)[0]["href"]).query)["q"][0]

    assert leads_to("widget") == "result:error controller:widget boom"
    assert leads_to("error") == "boom"
    assert not html.all("a", title="timeout")


def test_suggestions_finish_the_last_term(viewer, shop):
    headers = HTMX | {"HX-Target": "suggestions"}
    html = Html(viewer.get("/history/", {"q": "outcome:error controller:wi"}, headers=headers))
    assert [li["data-query"] for li in html.all("li")] == ["outcome:error controller:widget "]


def test_one_reconcile_shows_its_cause_its_writes_and_its_neighbours(operator, shop):
    writes = [make.write(), make.write(verb="apply", kind="ConfigMap", paths=[], status=409)]
    middle = {"writes": writes, "writes_omitted": 3, "logs": [make.log_line("resizing")]}
    store(shop, {}, {"name": "other"}, middle, {"name": "other"}, {})
    after, run, before = Reconcile.objects.filter(name="one")
    html = Html(operator.get(f"/history/{run.pk}/"), "content")
    assert "Why it ran updated Widget default/one spec.size by kubectl" in html.text
    assert "patch_status Widget default/one status.observedGeneration 200" in html.text
    assert "apply ConfigMap default/one 409 3 more writes left off" in html.text
    assert "INFO widget resizing" in html.text
    assert html.all("a", rel="prev", href=f"/history/{before.pk}/")
    assert html.all("a", rel="next", href=f"/history/{after.pk}/")
    assert html.all("time", title=f"{run.started_at:%Y-%m-%d %H:%M:%S} UTC")


def test_a_failure_says_how_long_it_backed_off(viewer, shop):
    start = time.time() - 3600
    failure = {"outcome": "error", "attempt": 14, "duration_ms": 2000, "next_at": start + 43}
    shop.store(make.reconcile(started_at=start, **failure))
    assert "attempt 14 · again after 41 s" in text(viewer, "/history/")


def test_a_long_error_shows_its_first_line_and_keeps_the_rest(viewer, shop):
    store(shop, {"outcome": "error", "error": "It failed\n\n  <because>"})
    error = Html(viewer.get(f"/history/{Reconcile.objects.get().pk}/"), "error")
    assert error.all("summary")
    assert error.text == "It failed <because>"


def test_a_playbook_run_lists_its_tasks(viewer, shop):
    task = {"name": "Scale", "result": "failed", "duration_ms": 1500, "message": "no quota"}
    store(shop, {}, {"tasks": [task], "tasks_omitted": 2})
    playbook, plain = Reconcile.objects.all()
    assert text(viewer, f"/history/{playbook.pk}/", "tasks").endswith(
        "failed Scale no quota 1.5 s 2 more tasks left off."
    )
    assert not text(viewer, f"/history/{plain.pk}/", "tasks")


@pytest.mark.parametrize(
    ("triggers", "words"),
    [
        ([{}], "spec.size changed by kubectl"),
        ([{"paths": list("abcd"), "writer": None}], "a, b and 2 more changed by an unknown writer"),
        (
            [{"type": "deleted", "kind": "ConfigMap", "writer": None}],
            "ConfigMap one deleted by an unknown writer",
        ),
        (
            [{"type": "deleted", "writer": None, "own_write": True}],
            "deleted after its last finalizer was removed",
        ),
        ([{"paths": [f"metadata.{'x' * 40}", "spec.a"]}], "spec.a and 1 more changed by kubectl"),
        (
            [{"paths": ["metadata.deletionTimestamp"], "writer": None}],
            "marked for deletion by an unknown writer",
        ),
        ([{"own_write": True}], "spec.size changed by its own write"),
        ([{"type": "retry"}, {"own_write": True}, {}], "spec.size changed by kubectl (+2)"),
    ],
)
def test_a_row_leads_with_the_most_telling_cause(triggers, words):
    run = Reconcile(**make.OBJECT, triggers=[make.trigger(**t) for t in triggers])
    run.triggers_omitted = 0
    assert wording.cause(run) == words


def test_a_row_claims_only_writes_that_changed_something():
    writes = [
        make.write(),
        make.write(verb="apply", kind="ConfigMap", paths=[]),
        make.write(verb="create", kind="Secret", status=403),
        make.write(verb="apply", kind="Service", changed=None),
    ]
    assert wording.effect(Reconcile(**make.OBJECT, writes=writes)) == "wrote status; sent Service"


def test_a_row_leads_with_what_its_run_deleted():
    writes = [
        make.write(verb="apply", kind="Deployment"),
        make.write(verb="patch", kind="Event"),
        make.write(verb="delete", kind="Service", paths=[]),
        make.write(verb="delete", kind="Secret", paths=[], status=404),
        make.write(verb="create_eviction", kind="Pod", paths=[], status=201, changed=None),
    ]
    run = Reconcile(**make.OBJECT, writes=writes)
    assert wording.effect(run) == "deleted Service, Pod; wrote Deployment, Event"
