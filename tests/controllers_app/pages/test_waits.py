"""A run that asked to wait is stored as an `error`, and no page shows it as a failure."""

import time

import pytest

from controllers_app.models import Reconcile
from core_app.search import counting
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.pages import Html, text

WAIT = {"outcome": "error", "error": "RetryError: not yet", "waiting": True}


@pytest.fixture
def shop(db):
    """An operator with 6 waits, 1 error and 3 successes since its deploy."""
    now = time.time()
    shop = make.Reporter(revision="v1", leading_since=now - 200)
    shop.store(
        *(make.reconcile(**WAIT, name="slow", started_at=now - 199 + 39 * n) for n in range(6)),
        make.reconcile(outcome="error", error="boom", name="broken", started_at=now - 100),
        *(make.reconcile(started_at=now - 1) for _ in range(3)),
    )
    return shop


@pytest.fixture
def api(viewer):
    return Api(viewer.user)


def test_the_failed_figure_and_the_chart_keep_waits_apart(viewer, shop):
    response = viewer.get("/")
    assert "Failed 1 10%" in Html(response, "figures").text
    bars = {each.label: sum(each.counts) for each in response.context["activity"].rate.legend}
    assert bars == {"success": 3, "error": 1, "waiting": 6}


def test_a_wait_is_labelled_as_one_and_is_not_red(viewer, shop):
    run = Reconcile.objects.filter(name="slow").first()
    for url, within in (("/history/?q=slow", "results"), (f"/history/{run.pk}/", "content")):
        html = Html(viewer.get(url), within)
        assert "waiting" in html.text
        assert "tone-error" not in str(html.elements)


def test_a_deploy_is_not_blamed_for_waits(viewer, api, shop):
    (deploy,) = api.rows("deploys/")
    assert (deploy["after"]["reconciles"], deploy["after"]["failures"]) == (10, 1)
    assert "10% of runs failed" in text(viewer, f"/deploys/{deploy['id']}/", "summary")


@pytest.mark.parametrize("cap", [3, 100])
def test_history_counts_waits_apart_and_not_as_failures(viewer, shop, monkeypatch, cap):
    monkeypatch.setattr(counting, "MAX_COUNT", cap)
    response = viewer.get("/history/")
    counts = {facet.value: facet.total for facet in response.context["facets"]["result"]}
    assert counts == {"success": "3", "error": "1", "waiting": "6"}
    assert Html(response, "summary").text.startswith(
        "1 of 10 runs failed in widget . That was 1 min"
    )


@pytest.mark.parametrize(
    ("search", "count"),
    [
        ("outcome:error", 7),
        ("result:error", 1),
        ("result:waiting", 6),
        ("result:error,waiting", 7),
        ("result:waiting,success", 9),
        ("-result:waiting", 4),
        ("-result:error", 9),
    ],
)
def test_only_the_result_field_tells_a_wait_from_an_error(api, shop, search, count):
    assert len(api.rows("reconciles/", q=search)) == count


def test_an_older_releases_error_is_still_an_error(api, shop):
    Reconcile.objects.filter(name="broken").update(waiting=None)
    assert [run["name"] for run in api.rows("reconciles/", result="error")] == ["broken"]


def test_the_api_and_the_metrics_count_a_wait_as_an_error(api, shop):
    assert api.rows("controllers/")[0]["counts"]["error"] == 7
    lines = api.get("/metrics").text.splitlines()
    (errors,) = (line for line in lines if line.startswith("controller_runtime_reconcile_errors"))
    assert errors.endswith(" 7.0")


def test_an_answer_from_history_says_that_the_last_run_asked_to_wait(viewer, shop):
    shop.stop()
    url = "/object/?kind=Widget&namespace=default&name="
    assert "asked to wait: RetryError: not yet." in text(viewer, f"{url}slow", "answers")
    assert "ended in error: boom." in text(viewer, f"{url}broken", "answers")
