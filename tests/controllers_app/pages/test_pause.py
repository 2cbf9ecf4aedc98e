import json
import time
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command

from controllers_app import actions
from controllers_app.models import AuditEntry, Pause, ReconcileRequest
from dashboard.accounts.audit import terminal_user
from tests.support import factories as make
from tests.support.pages import HTMX, Html, object_url, text


@pytest.fixture
def page(shop):
    return f"/controllers/{shop.controller().pk}/"


def toast(response):
    assert response.status_code == 204
    return json.loads(response["HX-Trigger"])["done"]["message"]


def test_the_dialog_says_what_keeps_running(operator, page):
    dialog = Html(operator.get(f"{page}pause/", headers=HTMX)).text
    for promise in ("under way finish", "webhooks keep answering", "Changes are queued"):
        assert promise in dialog
    assert not Pause.objects.exists()


def test_a_pause_is_made_and_audited_once(operator, page):
    form = {"reason": "migration", "namespace": "prod", "expires_at": "1h"}
    first, second = (operator.post(f"{page}pause/", form, headers=HTMX) for _ in range(2))
    assert toast(first).startswith("Asked to pause widget for namespace prod. Waiting to hear")
    assert toast(second).startswith("You have already asked to pause")
    pause, entry = Pause.objects.get(), AuditEntry.objects.get()
    assert abs(pause.expires_at - pause.created_at - timedelta(hours=1)) < timedelta(minutes=1)
    assert (entry.by, entry.reason, entry.namespace) == ("operator", "migration", "prod")
    assert "operator paused shop/widget: namespace prod “migration”" in text(operator, "/audit/")


def test_pausing_works_without_script(operator, page):
    assert Html(operator.get(f"{page}pause/")).all("html")
    response = operator.post(f"{page}pause/", {"reason": "migration"}, follow=True)
    assert response.redirect_chain == [(page, 302)]
    assert "Asked to pause widget for every object." in Html(response, "messages").text


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reason": "  "}, "A reason is required"),
        ({"reason": "x" * 501}, "at most 500 characters"),
        ({"namespace": "Not One"}, "'Not One' is not a namespace"),
        ({"expires_at": "soon"}, "soon is not one of the available choices"),
    ],
)
def test_a_refused_pause_says_why_and_keeps_what_was_typed(operator, page, change, words):
    form = {"reason": "migration", "namespace": "prod", "name": "one"} | change
    html = Html(operator.post(f"{page}pause/", form, headers=HTMX))
    assert words in html.text
    assert html.all("input", name="reason", value=form["reason"])
    assert html.all("input", name="name", value="one")
    assert not Pause.objects.exists()


def test_a_pause_reads_pausing_until_the_runs_it_names_have_ended(viewer, shop, page):
    pause, _ = actions.pause(shop.controller(), by="ada", reason="migration")
    run = {"namespace": "default", "name": "slow", "started_at": time.time()}
    shop.acknowledge({pause: [run]})
    notice = text(viewer, page, f"pause-notice-{pause.pk}")
    assert notice.startswith("Pausing, for every object. “migration” By ada")
    assert "default/slow" in notice

    shop.acknowledge()
    held = {"namespace": "default", "name": "doomed", "finalizers": ["example.com/cleanup"]}
    shop.report(controllers=[make.controller(held_deletions=[held])])
    notice = text(viewer, page, f"pause-notice-{pause.pk}")
    assert notice.startswith("Paused")
    assert "default/doomed · example.com/cleanup" in notice


def test_resuming_says_when_another_pause_still_holds(operator, shop):
    narrow, _ = actions.pause(shop.controller(), by="ada", reason="a", namespace="prod")
    whole, _ = actions.pause(shop.controller(), by="ada", reason="b")
    said = [
        toast(operator.post(f"/pauses/{pause.pk}/resume/", headers=HTMX))
        for pause in (narrow, whole, whole)
    ]
    assert said == [
        "Ended ada's pause of widget for namespace prod. Still paused by ada for every object.",
        "Ended ada's pause of widget for every object.",
        "That pause had already ended.",
    ]
    assert AuditEntry.objects.filter(action="resume", by="operator").count() == 2


def test_a_get_neither_resumes_nor_reconciles(operator, shop, page):
    pause, _ = actions.pause(shop.controller(), by="ada", reason="migration")
    assert operator.get(f"/pauses/{pause.pk}/resume/").status_code == 405
    assert operator.get(f"{page}reconcile/").status_code == 405


def test_reconcile_now_says_when_it_will_have_to_wait(operator, shop, page):
    def ask(**key):
        return toast(operator.post(f"{page}reconcile/", key, headers=HTMX))

    assert (
        ask(namespace="default", name="one")
        == "Asked widget to reconcile default/one. The manager has yet to answer."
    )
    assert ReconcileRequest.objects.get().name == "one"
    assert ask(name="a/b").startswith("Nothing was queued. A name has no '/'")
    shop.stop()
    assert ask().endswith("No manager is running this operator.")
    actions.pause(shop.controller(), by="ada", reason="migration")
    assert ask().endswith("Runs wait while it is paused by ada for every object.")


def test_a_viewer_sees_the_controls_disabled_with_the_reason(viewer, operator, shop, page):
    actions.pause(shop.controller(), by="ada", reason="migration", namespace="default")
    for url in (page, object_url()):
        buttons = [
            b for b in Html(viewer.get(url), "content").all("button") if "data-copy" not in b
        ]
        assert all("disabled" in button for button in buttons)
        assert {button["title"].split()[4] for button in buttons} == {
            "pause_controller,",
            "resume_controller,",
            "reconcile_controller,",
        }
        assert not any("disabled" in b for b in Html(operator.get(url), "content").all("button"))


@pytest.mark.parametrize("scope", [{"namespace": " "}, {"name": "\t"}, {"name": "Not A Name!"}])
def test_a_scope_that_nothing_can_be_in_is_refused_everywhere(operator, shop, page, scope):
    body = {"controller": shop.controller().pk, "reason": "why", **scope}
    assert operator.post("/api/v1/pauses/", body, "application/json").status_code == 400
    assert operator.post(f"/api/v1{page}reconcile/", scope, "application/json").status_code == 400
    operator.post(f"{page}pause/", body)
    assert not AuditEntry.objects.exists()


def test_a_scope_with_no_run_on_record_gets_a_notice(operator, shop):
    shop.store(make.reconcile())

    def detail(name):
        body = {"controller": shop.controller().pk, "reason": "why", "namespace": "default"}
        return operator.post("/api/v1/pauses/", body | {"name": name}, "application/json").json()[
            "detail"
        ]

    assert ["covers nothing yet" in detail(name) for name in ("one", "typo")] == [False, True]


def test_with_the_manager_silent_no_toast_claims_an_effect(operator, shop, page):
    shop.go_silent()
    assert "is unknown" in toast(operator.post(f"{page}pause/", {"reason": "a"}, headers=HTMX))
    pause = shop.controller().pauses.get()
    assert "is unknown" in toast(operator.post(f"/pauses/{pause.pk}/resume/", headers=HTMX))


def test_each_persons_pause_stands_until_it_is_ended(operator, shop, page):
    first, _ = actions.pause(shop.controller(), by="ada", reason="migration")
    assert "Pause" in Html(operator.get(page), "head").text
    said = toast(operator.post(f"{page}pause/", {"reason": "mine"}, headers=HTMX))
    assert said.endswith("Also paused by ada for every object.")
    actions.resume(first, by="ada")
    assert shop.controller().pauses.active().get().by == "operator"


def test_the_audit_gives_a_pauses_expiry(operator, shop, page):
    operator.post(f"{page}pause/", {"reason": "why", "expires_at": "1h"})
    expiry = shop.controller().pauses.get().expires_at
    assert f"Until {expiry:%Y-%m-%d %H:%M:%S} UTC" in Html(operator.get("/audit/")).text


def test_the_admins_resume_leaves_narrower_pauses_and_says_so(operator, shop):
    for scope in ({}, {"namespace": "prod"}):
        actions.pause(shop.controller(), by="ada", reason="why", **scope)
    form = {"action": "resume", "_selected_action": [shop.controller().pk]}
    response = operator.post("/admin/controllers_app/controller/", form, follow=True)
    assert "still paused by ada for namespace prod" in Html(response).text
    assert shop.controller().pauses.active().get().namespace == "prod"


def test_the_command_ends_no_colleagues_pause_by_accident(shop):
    for by in ("ada", "bob"):
        actions.pause(shop.controller(), by=by, reason="why")
    actions.pause(shop.controller(), by=terminal_user(), reason="mine")
    call_command("resume", "widget")
    with pytest.raises(CommandError, match="--by: ada, bob"):
        call_command("resume", "widget")
    call_command("resume", "widget", by="ada")
    assert shop.controller().pauses.active().get().by == "bob"
