"""Controllers, objects, webhooks and conflicts."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from controllers_app import actions
from tests.support import factories as make
from tests.support.pages import object_url, text


def test_a_controller_row_has_its_state_queue_errors_and_latency(viewer, shop):
    shop.report(controllers=[make.controller(queue_depth=1234)])
    shop.store(*(make.reconcile(outcome=name) for name in ("success", "requeue", "gone", "error")))
    shop.heartbeat(started_at=timezone.now() - timedelta(days=1))
    row = text(viewer, "/controllers/", f"controller-{shop.controller().pk}")
    assert row == "widget Widget · example.com/v1 running 1.2k 0.2 25% 11.9 ms Pause"


def test_a_rate_covers_only_the_time_since_the_operator_first_ran(viewer, shop):
    def rate():
        return viewer.get("/controllers/").context["rows"][0].stats.per_minute

    shop.heartbeat(started_at=timezone.now() - timedelta(minutes=5))
    shop.store(*(make.reconcile() for _ in range(29)))
    assert rate() == pytest.approx(29 / 5, rel=0.1)
    shop.store(make.reconcile(started_at=time.time() - 600))  # by a manager since forgotten
    assert rate() == pytest.approx(30 / 16)


def test_a_controller_shows_what_is_running_waiting_failing_and_watched(viewer, shop):
    now, key = time.time(), {"namespace": "prod", "name": "one"}
    config_map = make.watched_kind(api_version="v1", kind="ConfigMap")
    wait = {"next_at": now + 330, "reason": "retry", "source": None, "attempt": 4, "paused": False}
    failure = {"outcome": "terminal", "error": "bad", "failures": 1, "since": now, "next_at": None}
    controller = make.controller(
        running=[key | {"started_at": now - 130}],
        waiting=[key | wait],
        waiting_count=80,
        failing=[key | failure],
        failing_count=1,
    )
    controller["sources"] = [
        controller["watches"][0] | {"namespaces": ["a", "b"], "state": "watching", "objects": 5},
        config_map | {"relation": "owns", "namespaces": [], "state": "failing", "objects": 0},
    ]
    watches = [
        make.watch(namespace="a", objects=2),
        make.watch(namespace="b", objects=3),
        make.watch(**config_map, state="failing", detail="Forbidden."),
    ]
    shop.report(controllers=[controller], watches=watches)

    def part(name):
        return text(viewer, f"/controllers/{shop.controller().pk}/", name)

    assert "prod/one running for 2 min prod/one retry, attempt 4 in 5 min Showing 1 of 80" in part(
        "queue"
    )
    assert part("failing").endswith("waits for a change")
    assert "reconciles 5 Widget example.com/v1 in a, b" in part("wiring")
    assert "owns failing ConfigMap" in part("wiring")
    assert part("watches").endswith("Forbidden. failing")
    assert "widget.py:20" in part("registration")


def test_a_refused_claimant_is_listed_and_offers_no_action(operator, shop):
    refused = make.controller(key="widget#2", state="refused", detail="The name is taken.")
    shop.report(controllers=[make.controller(), refused])
    pk = shop.controller("widget#2").pk
    assert "Pause" not in text(operator, "/controllers/", f"controller-{pk}")
    assert "The name is taken. See the conflict" in text(operator, f"/controllers/{pk}/")


def test_an_object_has_one_timeline_across_controllers_webhooks_and_people(viewer, shop):
    shop.report(controllers=[make.controller(), make.controller("backup")])
    now = time.time()
    shop.store(
        make.admission(started_at=now - 30),
        make.reconcile(started_at=now - 20),
        make.reconcile(started_at=now - 10, controller="backup", api_version="example.com/v2"),
        make.reconcile(name="another", triggers=[], writes=[]),
        make.reconcile(namespace="elsewhere", triggers=[], writes=[]),
        make.reconcile(api_version="other.org/v1"),
    )
    actions.pause(shop.controller(), by="ada", reason="covers it", namespace="default")
    actions.pause(shop.controller(), by="ada", reason="does not", namespace="elsewhere")
    paused, backup, widget, admitted = viewer.get(object_url()).context["events"]
    assert paused.item.reason == "covers it"
    assert [event.item.newest.controller.name for event in (backup, widget)] == ["backup", "widget"]
    assert admitted.type == "admission"
    assert "idle in the controller backup from history" in text(viewer, object_url(), "answers")
    assert "Pausing in widget, for namespace default" in text(viewer, object_url())


def test_a_webhook_path_lists_its_handlers_in_order_with_its_counts(viewer, shop):
    shop.report(
        webhooks=[make.webhook(handlers=[make.handler("zeta"), make.handler("alpha")])],
        certificate={"not_after": time.time() + 30.5 * 86_400, "error": ""},
    )
    denial = make.admission(allowed=False, code=422, message="spec.size: too large")
    shop.store(make.admission(), make.admission(), make.admission(paths=["spec.size"]), denial)
    page = text(viewer, "/webhooks/")
    assert page.index("zeta") < page.index("alpha")
    assert "serving 2 1 1 0" in page
    assert "Certificate expiry: in 30 d" in page
    assert "422 spec.size: too large" in page


def test_conflicts_come_worst_first_with_each_claimant_and_the_fix(viewer, shop):
    caller = {"file": "main.py", "line": 7, "code": "setup_gadgets(manager)"}
    claimants = [make.claimant(), make.claimant(line=21, serving=False, called_from=caller)]
    harmless = make.conflict(severity="info", code="duplicate-webhook")
    shop.report(conflicts=[harmless, make.conflict(claimants=claimants)])
    page = text(viewer, "/conflicts/")
    assert page.index("controller-name-clash") < page.index("duplicate-webhook")
    assert "widget serving widget.py:20 20 manager.add_controller(" in page
    assert "widget not serving widget.py:21" in page
    assert "called from main.py:7 7 setup_gadgets(manager) Fix: Rename one of them." in page
