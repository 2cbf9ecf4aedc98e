"""Deploys: what counts as one, what it changed, and the figures on each side."""

import random
import time

import pytest

from controllers_app.models import Deploy, Reconcile
from dashboard.collection import retention
from tests.support import factories as make
from tests.support.deploys import TIER, Leader, counts, created, relabelled

pytestmark = pytest.mark.django_db


def start(revision, at, operator="shop", **fields):
    return make.Reporter(operator, revision=revision, leading_since=at, **fields)


def test_a_new_revision_is_a_deploy_with_what_came_went_and_changed(viewer):
    now = time.time()
    first = {
        "controllers": [make.controller(), make.controller("old")],
        "webhooks": [make.webhook()],
        "gates": {"Fast": False},
    }
    old = start("1.0", now - 300, **first)
    start(
        "1.0",
        now - 200,
        **first | {"controllers": [make.controller(source="moved.py:1"), make.controller("old")]},
    )
    start("1.1", None, leader=False)
    assert [(d["revision"], d["previous_revision"]) for d in viewer.rows("deploys/")] == [
        ("1.0", None)
    ]

    start(
        "1.1",
        now - 100,
        controllers=[make.controller(workers=8, when="generation_changed"), make.controller("new")],
        gates={"Fast": True},
    )
    old.report()  # a snapshot that was still on its way
    deploy, _ = viewer.rows("deploys/")
    assert (deploy["operator"], deploy["revision"], deploy["previous_revision"]) == (
        "shop",
        "1.1",
        "1.0",
    )
    assert deploy["controllers"] == {
        "added": ["new"],
        "removed": ["old"],
        "changed": ["widget"],
        "details": {"widget": ["when", "workers"]},
    }
    assert (deploy["webhooks"]["removed"], deploy["gates"]["changed"]) == (
        [make.VALIDATE],
        ["Fast"],
    )

    start("1.0", now - 50, **first)
    assert [each["revision"] for each in viewer.rows("deploys/")] == ["1.0", "1.1", "1.0"]


@pytest.mark.parametrize("seed", range(3))
def test_before_and_after_count_exactly_the_runs_on_each_side_and_outlast_them(viewer, seed):
    chance, now = random.Random(seed), time.time()
    times = [now - 20_000 + offset for offset in (0, 5000, 5000 + chance.uniform(5, 400))]
    shop, *_ = (start(f"v{number}", at) for number, at in enumerate(times))
    runs = [
        make.reconcile(
            started_at=chance.choice(times) + chance.gauss(0, 200),
            outcome=chance.choice(["success", "error"]),
        )
        for _ in range(300)
    ]
    shop.store(*runs)
    make.Reporter("other").store(make.reconcile(started_at=times[1] + 1))

    def expected(since, until):
        within = [run["outcome"] for run in runs if since <= run["started_at"] < until]
        return len(within), within.count("error")

    def figures():
        deploy = viewer.rows("deploys/", revision="v1")[0]
        return [
            (deploy[side]["reconciles"], deploy[side]["failures"]) for side in ("before", "after")
        ]

    truth = [expected(times[1] - 3600, times[1]), expected(times[1], times[2])]
    assert figures() == truth
    list(retention.prune())
    Reconcile.objects.all().delete()
    assert (figures(), Deploy.objects.filter(figures__isnull=True).count()) == (truth, 0)


def test_since_deploy_is_each_operators_own_latest(viewer):
    response = viewer.get("/api/v1/reconciles/", {"q": "since:deploy"})
    assert "No deploy is on record" in response.json()["detail"]
    now = time.time()
    for name, at in (("early", now - 300), ("late", now - 100)):
        start("old", now - 900, name)
        reporter = start("new", at, name, webhooks=[make.webhook()])
        for record in (make.reconcile, make.admission):
            reporter.store(
                *(record(name=f"{name}-{age}", started_at=now - age) for age in (50, 200, 400))
            )
    for route in ("reconciles/", "admissions/"):
        assert {row["name"] for row in viewer.rows(route, q="since:deploy")} == {
            "early-50",
            "early-200",
            "late-50",
        }
        assert {row["name"] for row in viewer.rows(route, until="deploy")} == {
            "early-400",
            "late-200",
            "late-400",
        }


def test_a_deploy_says_what_it_wrote_and_how_health_changed(viewer):
    Leader("v1", ago=200, judged=counts(healthy=3))
    shop = Leader("v2", judged=counts(healthy=2, degraded=1))
    shop.store(shop.run(created("a"), created("b"), relabelled("a")))
    deploy, first = viewer.rows("deploys/")
    assert deploy == viewer.get(f"/api/v1/deploys/{deploy['id']}/").json() | {
        "after": deploy["after"]  # Its period ends at the time of the request.
    }
    assert deploy["wrote"][0] == {
        "controller": "widget",
        "verb": "change",
        "api_version": "apps/v1",
        "kind": "Deployment",
        "paths": [TIER],
        "paths_vary": False,
        "restarts_pods": True,
        "count": 1,
        "examples": ["default/a"],
    }
    assert (deploy["wrote"][1]["count"], deploy["wrote_caveats"]) == (2, [])
    none = {"degraded": 0, "unknown": 0, "terminating": 0, "progressing": 0}
    assert deploy["before"]["health"] == none | {"healthy": 3}
    assert deploy["after"]["health"] == none | {"healthy": 2, "degraded": 1}
    assert (first["wrote"], first["before"]["health"]) == ([], None)


def test_nothing_is_known_of_what_an_older_release_wrote(viewer):
    Leader("v1", ago=200, reports_origins=False)
    Leader("v1")  # Pilothouse is upgraded, and the operator stays as it is.
    (deploy,) = viewer.rows("deploys/")
    assert (deploy["wrote"], deploy["after"]["health"]) == (None, None)
    assert "older release" in deploy["wrote_caveats"][0]
