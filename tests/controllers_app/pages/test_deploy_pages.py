import time

import pytest

from controllers_app.models import Deploy, Operator
from tests.support import factories as make
from tests.support.deploys import TIER, Leader, counts, created, deleted, relabelled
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
        "The latest deploy , of shop , was 1 h ago . It changed nothing without being asked. "
        "The health of its objects afterwards is unknown. No run is on record in the 1 h after it."
    )


def test_a_chart_explains_its_marks_only_if_it_has_any(viewer, deploy):
    assert "deploy" in text(viewer, "/", "charts", period="6h")
    assert "deploy" not in text(viewer, "/", "charts", period="15m")


@pytest.fixture
def harmful(db):
    """A deploy that restarts Pods and deletes Services, though none of its runs fails."""
    Leader("v1", ago=9000, judged=counts(healthy=8))
    shop = Leader("v2", ago=600, judged=counts(healthy=5, degraded=2, progressing=1))
    shop.store(
        *(shop.run(relabelled(f"web-{n}"), created(f"c-{n}"), name=f"site-{n}") for n in range(7)),
        shop.run(deleted("legacy"), name="site-7"),
        shop.run(relabelled("edited"), origin="edit", after=100),
    )
    return f"/deploys/{Deploy.objects.first().pk}/"


def test_the_lead_says_what_was_written_then_health_then_failures(viewer, harmful):
    wrote = "It deleted 1 Service, restarted the Pods of 7 Deployments, and created 7 ConfigMaps."
    assert text(viewer, harmful, "summary") == (
        f"This deploy was 10 min ago . {wrote} After it, 2 of 8 objects were degraded and 1 was "
        "progressing. Before it, all 8 objects were healthy. No run failed in the 10 min after it."
    )
    assert f"{wrote} More objects were degraded after it." in text(viewer, "/deploys/", "deploys")
    assert text(viewer, harmful, "health-degraded") == "degraded 0 2"


def test_a_group_and_its_examples_link_to_their_runs(viewer, harmful):
    row = Html(viewer.get(harmful), "wrote-1")
    assert row.text.startswith(f"7 Deployments changed, which restarts their Pods {TIER}")
    assert "default/web-4 and 2 more" in row.text
    first, *_, every = (link["href"] for link in row.all("a"))
    assert (text(viewer, first, "total"), text(viewer, every, "total")) == ("1", "7")
    assert "site-0" in text(viewer, first)


@pytest.mark.parametrize(
    ("reports_origins", "writes", "lead", "card"),
    [
        (True, [], "So far, it has changed nothing", "It has not created, changed or deleted"),
        (False, [], "What it wrote was not recorded.", "This is unknown. It ran under an older"),
        (True, [relabelled("a", changed=None)], "record is incomplete", "it may have made some"),
        (
            True,
            [deleted("a"), relabelled("a", changed=None)],
            "It deleted 1 Service and may have written more.",
            "This list may be incomplete. The effect of 1 write is unknown.",
        ),
    ],
)
def test_only_a_complete_record_reads_as_complete(viewer, reports_origins, writes, lead, card):
    shop = Leader("v1", reports_origins=reports_origins)
    shop.store(shop.run(*writes))
    url = f"/deploys/{Deploy.objects.get().pk}/"
    assert lead in text(viewer, url, "summary")
    assert card in text(viewer, url, "wrote")
    assert "This is unknown" in text(viewer, url, "health")


@pytest.mark.parametrize("is_kopf", [False, True])
def test_a_kopf_operators_page_says_that_some_writes_are_not_recorded(viewer, is_kopf):
    handler = {"id": "resume", "type": "resume", "file": "shop.py", "line": 1, "filters": ""}
    Leader("v1", controllers=[make.controller(handlers=[handler] * is_kopf)])
    assert ("subprocess" in text(viewer, f"/deploys/{Deploy.objects.get().pk}/")) == is_kopf
