import pytest
from django.contrib import admin

from controllers_app import actions
from controllers_app.models import AuditEntry, Controller, Pause
from core_app.pages import read_only
from dashboard.accounts.tokens import create_token
from tests.support import factories as make
from tests.support.pages import Html, busy_operator, text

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
    assert (
        "Asked to pause 2 controllers" in Html(operator.post(CONTROLLERS, form, follow=True)).text
    )
    audited = AuditEntry.objects.values_list("action", "by", "reason")
    assert list(audited) == [("pause", "operator", "upgrade")] * 2


def test_bulk_pause_passes_over_a_refused_claimant_and_says_so(operator):
    make.Reporter(controllers=[make.controller(), make.controller(key="widget#2", state="refused")])
    ids = list(Controller.objects.values_list("pk", flat=True))
    form = {"action": "pause", "reason": "upgrade", "_selected_action": ids}
    said = Html(operator.post(CONTROLLERS, form, follow=True)).text
    assert "lost a name clash" in said
    assert "Asked to pause 1 controller." in said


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
