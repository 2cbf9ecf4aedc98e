import pytest
from django.contrib import admin
from django.core.management import CommandError, call_command

from controllers_app import actions
from controllers_app.fleet.forgetting import forget_controller
from controllers_app.models import AuditEntry, Controller, Pause
from core_app.pages import read_only
from dashboard.accounts.tokens import create_token
from dashboard.models import Grant, Identity
from tests.support import factories as make
from tests.support.pages import HTMX, Html, busy_operator, text

CONTROLLERS = "/admin/controllers_app/controller/"


@pytest.fixture
def selection(db):
    make.Reporter(controllers=[make.controller("one"), make.controller("two")])
    return {"_selected_action": list(Controller.objects.values_list("pk", flat=True))}


def test_bulk_pause_asks_for_a_reason_and_audits_each(operator, selection):
    asking = Html(operator.post(CONTROLLERS, {"action": "pause", "index": 0, **selection}))
    assert len(asking.all("input", name="_selected_action")) == 2
    blank = operator.post(CONTROLLERS, {"action": "pause", "reason": " ", **selection})
    assert "A reason is required" in Html(blank).text
    assert not Pause.objects.exists()

    form = {"action": "pause", "reason": "upgrade", **selection}
    assert Html(operator.post(CONTROLLERS, form, follow=True)).text.count("is set, but not") == 2
    audited = AuditEntry.objects.values_list("action", "by", "reason")
    assert list(audited) == [("pause", "operator", "upgrade")] * 2


def test_bulk_pause_passes_over_a_refused_claimant_and_says_so(operator):
    make.Reporter(controllers=[make.controller(), make.controller(key="widget#2", state="refused")])
    ids = list(Controller.objects.values_list("pk", flat=True))
    form = {"action": "pause", "reason": "upgrade", "_selected_action": ids}
    said = Html(operator.post(CONTROLLERS, form, follow=True)).text
    assert "lost a name clash" in said
    assert said.count("The pause of") == 1


def test_bulk_resume_ends_every_pause_of_the_selection(operator, selection):
    for controller in Controller.objects.all():
        actions.pause(controller, by="ada", reason="upgrade")
    operator.post(CONTROLLERS, {"action": "resume", "index": 0, **selection})
    assert not Pause.objects.active().exists()
    assert AuditEntry.objects.filter(action="resume", by="operator").count() == 2


def test_a_viewer_can_neither_pause_nor_resume(viewer, operator, selection):
    pause, _ = actions.pause(Controller.objects.first(), by="ada", reason="upgrade")
    ending = {"action": "resume", "index": 0, "_selected_action": [pause.pk]}
    viewer.post(CONTROLLERS, {"action": "pause", "reason": "upgrade", **selection})
    viewer.post(CONTROLLERS, {"action": "resume", "index": 0, **selection})
    viewer.post("/admin/controllers_app/pause/", ending)
    assert list(Pause.objects.active()) == [pause]

    operator.post("/admin/controllers_app/pause/", ending)
    assert not Pause.objects.active().exists()


def test_even_a_superuser_edits_only_users_groups_and_grants(superuser):
    make.grantee(shop="viewer")
    busy_operator()
    create_token(superuser.user, "ci", by="root")
    editable = set()
    for model in admin.site._registry:
        base = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        row = f"{base}{model.objects.first().pk}/"
        urls = (f"{base}add/", f"{row}change/", f"{row}delete/")
        if any(superuser.post(url).status_code != 403 for url in urls):
            editable.add(model.__name__)
    assert editable == {"User", "Group", "Grant"}


def test_a_viewer_cannot_probe_logs_with_a_filter(viewer, operator):
    for lookup in ("logs__icontains", "traceback__startswith"):
        url = f"/admin/controllers_app/reconcile/?{lookup}=x"
        assert operator.get(url).status_code == 200
        assert viewer.get(url).status_code == 400
    assert viewer.get(f"{CONTROLLERS}?reconciles__traceback__contains=x").status_code == 400


def test_a_long_history_is_listed_in_part_and_says_so(viewer, shop, monkeypatch):
    monkeypatch.setattr(read_only, "MAX_COUNT", 60)
    shop.store(*(make.reconcile() for _ in range(70)))
    second = viewer.get("/admin/controllers_app/reconcile/", {"p": 2})
    assert len(second.context["cl"].result_list) == 10
    assert b"the first 60 matches" in second.content


def test_a_history_is_never_counted_for_its_filters(viewer, shop):
    shop.store(make.reconcile(), make.admission())
    for table in ("controllers_app/reconcile", "webhooks_app/admission"):
        assert not viewer.get(f"/admin/{table}/", {"_facets": "True"}).context["cl"].add_facets


def test_a_record_is_listed_to_the_second_with_a_rounded_duration(viewer, shop):
    shop.store(make.reconcile(started_at=1_900_000_007, duration_ms=12.3456789))
    listed = text(viewer, "/admin/controllers_app/reconcile/", "result_list")
    assert "2030-03-17 17:46:47 UTC" in listed
    assert listed.endswith("12.3 ms")


def test_namesakes_of_two_operators_are_told_apart(operator):
    ids = [make.Reporter(name).controller().pk for name in ("blog", "shop")]
    asking = operator.post(CONTROLLERS, {"action": "pause", "index": 0, "_selected_action": ids})
    filters = text(operator, "/admin/controllers_app/reconcile/", "changelist-filter")
    for shown in (Html(asking).text, filters):
        assert "blog/widget shop/widget" in shown


@pytest.fixture
def every_state(db):
    """A controller that runs, and one for each reason that a controller cannot be paused."""
    kept = [make.controller(), make.controller(key="widget#2", state="refused")]
    shop = make.Reporter(controllers=[*kept, make.controller("old"), make.controller("older")])
    shop.report(controllers=kept, scrapes=[make.scrape()])
    forget_controller(shop.controller("older"), by="ada")
    shop.report()
    keys = {"running": "widget", "refused": "widget#2", "removed": "old", "forgotten": "older"}
    rows = {state: shop.controller(key) for state, key in keys.items()}
    return rows | {"scraped": Controller.objects.get(operator__name="theirs")}


def test_each_state_is_shown_and_only_a_running_controller_can_be_paused(operator, every_state):
    for state, row in every_state.items():
        assert state in text(operator, CONTROLLERS, "result_list", id=row.pk).split()
        assert state in text(operator, f"{CONTROLLERS}{row.pk}/change/").split()
        if state != "forgotten":  # The front page leaves it out, as the Controllers page does.
            assert state in text(operator, "/admin/", f"controller-{row.pk}").split()
    running = every_state["running"].pk
    boxes = Html(operator.get(CONTROLLERS)).all("input", name="_selected_action")
    assert [box["value"] for box in boxes] == [str(running)]
    buttons = Html(operator.get("/admin/"), "content").all("button")
    assert [button["hx-get"] for button in buttons] == [f"/controllers/{running}/pause/"]


@pytest.mark.parametrize("state", ["refused", "removed", "forgotten", "scraped"])
def test_a_pause_that_cannot_work_reports_no_success(operator, every_state, state):
    pk = every_state[state].pk
    form = {"action": "pause", "reason": "why", "_selected_action": [pk]}
    (said,) = operator.post(CONTROLLERS, form, follow=True).context["messages"]
    assert (said.level_tag, "cannot be paused" in said.message) == ("error", True)
    assert operator.post(f"/controllers/{pk}/pause/", form).context["form"].errors
    assert not Pause.objects.exists()


def test_a_resume_that_ends_nothing_reports_no_success(operator, selection):
    response = operator.post(CONTROLLERS, {"action": "resume", **selection}, follow=True)
    assert [said.level_tag for said in response.context["messages"]] == ["warning"]


def test_the_admin_says_whether_a_pause_is_confirmed(operator, shop):
    def pause():
        form = {"action": "pause", "reason": "why", "_selected_action": [shop.controller().pk]}
        return Html(operator.post(CONTROLLERS, form, follow=True), "messages").text

    waiting = "Waiting to hear from the manager on host."
    assert f"shop/widget is set, but not confirmed. {waiting}" in pause()
    assert f"Not confirmed yet. {waiting}" in text(operator, "/admin/")
    shop.go_silent()
    assert "unknown: the manager on host stopped reporting." in text(operator, "/admin/")
    shop.acknowledge()
    assert "The pause of shop/widget is confirmed" in pause()
    assert "Confirmed: no reconcile" in text(operator, "/admin/")
    assert "paused every object" in text(operator, "/admin/controllers_app/pause/", "result_list")


def test_a_silent_manager_is_not_listed_as_the_leader(viewer, shop):
    shop.go_silent()
    listed = text(viewer, "/admin/controllers_app/manager/", "result_list").split()
    assert {"silent", "No"} <= set(listed)


def test_a_user_of_single_sign_on_is_offered_no_password(superuser):
    ann = make.user("ann")
    Identity.objects.create(user=ann, issuer="https://issuer", subject="ann")
    page = f"/admin/auth/user/{ann.pk}/"
    assert "password" not in text(superuser, f"{page}change/").lower()
    form = {"password1": "a long secret", "password2": "a long secret", "usable_password": "true"}
    refused = superuser.post(f"{page}password/", form)
    assert "cannot have a password" in Html(superuser.get(refused["Location"])).text
    with pytest.raises(CommandError, match="cannot have a password"):
        call_command("changepassword", "ann")
    ann.refresh_from_db()
    assert not ann.has_usable_password()


def test_a_grant_for_one_cluster_is_refused_with_what_to_do(superuser):
    for name in ("east", "west"):
        make.Reporter(on=make.cluster(name))
    form = {"operator": "shop@east", "role": "viewer", "user": superuser.user.pk}
    said = Html(superuser.post("/admin/dashboard/grant/add/", form)).text
    assert "now and later (today: east and west). If you want that, enter shop." in said
    assert not Grant.objects.exists()


def test_a_user_who_loses_their_rights_sees_no_controller_on_the_front_page(operator, shop):
    operator.user.groups.clear()
    assert operator.get("/admin/", headers=HTMX).status_code == 403
    said = Html(operator.get("/admin/")).text
    assert "may not open any part" in said
    assert "widget" not in said
