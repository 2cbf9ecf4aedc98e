import time

import pytest

from controllers_app.models import Deploy, Operator
from tests.support import factories as make
from tests.support.pages import Html, text


@pytest.mark.parametrize(
    ("previous", "revision", "title"),
    [
        (None, "3fa9c2d41b07", "First recorded start of shop"),
        (None, "1.4", "First recorded start of shop 1.4"),
        ("1.3", "1.4", "shop updated to 1.4"),
        ("1.3", "20300131", "shop updated to 20300131"),
        ("1.3", "3fa9c2d41b07", "shop updated to a new build"),
        ("1.3", "sha256:" + "ab" * 32, "shop updated to a new build"),
        ("1.4", "1.4", "shop restarted with new settings"),
    ],
)
def test_a_title_says_what_happened_and_never_holds_a_hash(shop, previous, revision, title):
    deploy = Deploy(operator=Operator.objects.get(), revision=revision, previous_revision=previous)
    assert deploy.title == title


@pytest.fixture
def deploy(db):
    """An hour before it and 10 minutes after it, both at 2 runs a minute. Then half fail."""
    at = time.time() - 7200
    controllers = [make.controller(), make.controller("gadget")]
    for revision, since in (("1", at - 9000), ("2", at), ("3", at + 600)):
        shop = make.Reporter(revision=revision, leading_since=since, controllers=controllers)
    for minute in range(-60, 10):
        outcome = "success" if minute < 0 else "error"
        started_at = at + minute * 60 + 1
        shop.store(
            make.reconcile(started_at=started_at, controller="gadget"),
            make.reconcile(started_at=started_at, outcome=outcome),
        )
    return Deploy.objects.get(revision="2")


def test_unequal_periods_are_compared_as_rates(viewer, deploy):
    response = viewer.get(f"/deploys/{deploy.pk}/")
    assert Html(response, "comparison-all").text.startswith("All 2 → 2 0% → 50%")
    assert "widget 1 → 1 0% → 100%" in Html(response, "comparison").text
    summary = Html(response, "summary")
    assert "50% of runs failed in the 10 min after it , most often in widget" in summary.text
    assert text(viewer, summary.all("a")[0]["href"], "total") == "10"


def test_the_list_leads_with_the_latest_deploy(viewer, deploy):
    assert text(viewer, "/deploys/", "summary") == (
        "The latest deploy , of shop , was 1 h ago . No run is on record in the 1 h after it."
    )


def test_a_chart_explains_its_marks_only_if_it_has_any(viewer, deploy):
    assert "deploy" in text(viewer, "/", "charts", period="6h")
    assert "deploy" not in text(viewer, "/", "charts", period="15m")
