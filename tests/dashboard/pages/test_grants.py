"""Rights on some operators only. The walk of every route is in test_routes.py."""

from importlib import import_module

import pytest
from asgiref.sync import async_to_sync
from django.apps import apps
from django.contrib.auth.models import Group, Permission
from django.db import connection
from django.http import HttpResponse
from django.test import AsyncClient, RequestFactory
from django.test.utils import CaptureQueriesContext

from controllers_app import actions
from controllers_app.models import (
    AuditEntry,
    CheckState,
    Cluster,
    Controller,
    ExplainRequest,
    Finding,
    Operator,
    Pause,
    Reconcile,
)
from core_app import permissions, scoping
from dashboard.accounts.grants import scope_requests
from dashboard.models import Grant
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.page_fixtures import signed_in
from tests.support.pages import Html, busy_operator, freeze_time, page_urls, text

ADMIN = "/admin/controllers_app"


@pytest.fixture
def three(db):
    """Each with a pause, a stack and a log of its own."""
    reporters = {name: make.Reporter(name) for name in ("mine", "seen", "unseen")}
    for name, reporter in reporters.items():
        reporter.report(findings=[make.finding("slow-reconcile", snippet=f"stack-of-{name}")])
        reporter.store(make.reconcile(logs=[make.log_line(f"log-of-{name}")]))
        actions.pause(reporter.controller(), by="ann", reason="why", namespace="other")
    return reporters


@pytest.fixture(params=["two grants", "a group and a grant"])
def mixed(request, three):
    """An operator of `mine`, who can only look at `seen`."""
    user = make.grantee(mine="operator")
    if request.param == "two grants":
        team = Group.objects.create(name="team")
        Grant.objects.create(group=team, operator="seen", role="viewer")
    else:
        team = Group.objects.get(name="viewer")
    user.groups.add(team)
    return user


def row(model, operator):
    return model.objects.get(**{model.OPERATOR_LOOKUP: operator})


def test_every_table_of_both_apps_is_scoped(db):
    busy_operator()
    models = [m for label in permissions.APPS for m in apps.get_app_config(label).get_models()]
    models.remove(Cluster)  # Operators share a cluster, so views reach it through `Operator`.
    models.remove(CheckState)  # It holds only two times.
    Finding.objects.filter(operator=None).delete()  # No grant covers these.
    for model in models:
        assert isinstance(model._default_manager, scoping.ScopedManager), model
        for name, count in (("shop", model.objects.count()), ("other", 0)):
            with scoping.activate(
                scoping.AccessScope(lambda _, name=name: scoping.OperatorSet(frozenset([name])))
            ):
                assert model.objects.count() == count, model


def test_a_new_view_is_scoped_unless_it_says_otherwise(three):
    made_at_import = Controller.objects.values_list("operator__name", flat=True)

    def view(request):
        seen = list(made_at_import.all())
        with scoping.unrestricted():
            return HttpResponse(f"{seen} of {Controller.objects.count()}")

    request = RequestFactory().get("/")
    request.user = make.grantee(seen="viewer")
    assert scope_requests(view)(request).content == b"['seen'] of 3"


def test_without_the_middleware_a_grant_gives_nothing(three, settings):
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "scope_requests" not in each]
    assert signed_in(make.grantee(mine="operator")).get("/controllers/").status_code == 403


def test_each_action_is_checked_on_its_own_operator(mixed):
    browser, api = signed_in(mixed), Api(mixed)

    def attempts(name):
        controller, pause, finding = (row(m, name).pk for m in (Controller, Pause, Finding))
        why = {"reason": "why"}
        return [
            browser.post(f"/controllers/{controller}/pause/", why),
            browser.post(f"/controllers/{controller}/reconcile/"),
            browser.post(f"/controllers/{controller}/forget/"),
            browser.post(f"/pauses/{pause}/resume/"),
            browser.post(f"/findings/{finding}/acknowledge/", why),
            browser.post(f"/findings/{finding}/withdraw/"),
            api.send("pauses/", {"controller": controller, "namespace": "new", **why}),
            api.send(f"controllers/{controller}/reconcile/"),
            api.delete(f"/api/v1/pauses/{pause}/"),
            api.send(f"findings/{finding}/acknowledge/", why),
            api.delete(f"/api/v1/findings/{finding}/acknowledge/"),
            api.delete(f"/api/v1/operators/{name}/"),
        ]

    audited = AuditEntry.objects.count()
    for response in (*attempts("seen"), *attempts("unseen")):
        assert response.status_code == 403
        assert b"only on mine." in response.content
    assert AuditEntry.objects.count() == audited
    assert [each.status_code for each in attempts("mine")] == [302] * 6 + [
        201,
        202,
        204,
        200,
        204,
        409,
    ]
    done = {each["action"] for each in api.rows("audit/", by="gail")}
    assert done == {"pause", "reconcile", "resume", "acknowledge", "unacknowledge"}


def test_only_the_buttons_of_ones_own_operator_work(mixed):
    page = Html(signed_in(mixed).get("/controllers/"))
    for name, is_disabled in (("mine", False), ("seen", True)):
        (button,) = page.all("button", id=f"pause-{row(Controller, name).pk}")
        assert ("disabled" in button) == is_disabled


def test_logs_and_stacks_are_read_and_searched_for_each_operator(mixed):
    browser = signed_in(mixed)
    for name in ("mine", "seen"):
        run, finding = (
            row(Reconcile, name).pk,
            Finding.objects.exclude(snippet="").get(operator__name=name).pk,
        )
        for url in (
            *(f"/history/{run}/", f"/api/v1/reconciles/{run}/", "/api/v1/reconciles/export.csv"),
            *(f"/findings/{finding}/", "/api/v1/findings/"),
            *(f"{ADMIN}/reconcile/{run}/change/", f"{ADMIN}/finding/{finding}/change/"),
        ):
            response = browser.get(url)
            assert response.status_code == 200
            assert (f"-of-{name}".encode() in response.getvalue()) == (name == "mine"), url
    assert [each["operator"] for each in Api(mixed).rows("reconciles/", q="log-of")] == ["mine"]
    found = browser.get("/history/", {"q": "log-of"}).context["page"].folds
    assert [fold.newest.operator_name for fold in found] == ["mine"]
    assert browser.get(f"{ADMIN}/reconcile/", {"logs__icontains": "of-seen"}).status_code == 400


def test_the_admins_bulk_actions_leave_out_what_may_only_be_seen(mixed):
    browser = signed_in(mixed)

    def act(model, action):
        chosen = list(model.objects.values_list("pk", flat=True))
        data = {"action": action, "_selected_action": chosen, "reason": "why"}
        return Html(browser.post(f"{ADMIN}/{model._meta.model_name}/", data, follow=True)).text

    assert "You lack pause_controller on seen" in act(Controller, "pause")
    assert [pause.operator_name for pause in Pause.objects.filter(by="gail")] == ["mine"]
    assert "You lack resume_controller on seen" in act(Pause, "resume")
    assert {pause.operator_name for pause in Pause.objects.active()} == {"seen", "unseen"}


def test_an_export_stays_scoped_as_the_server_streams_it(three, settings):
    # The pool would close the connection that holds the test's rows.
    settings.MIDDLEWARE = [each for each in settings.MIDDLEWARE if "use_pool" not in each]
    headers = {"Authorization": f"Bearer {Api(make.grantee(seen='viewer')).token}"}

    async def download():
        response = await AsyncClient().get("/api/v1/reconciles/export.json", headers=headers)
        return b"".join([part async for part in response.streaming_content])

    body = async_to_sync(download)()
    assert (body.count(b'"operator":'), body.count(b'"operator":"seen"')) == (1, 1)


def test_a_token_is_scoped_as_its_user_whatever_cookie_comes_with_it(three):
    api = Api(make.grantee(seen="viewer"))
    api.force_login(make.user("root", is_superuser=True))
    assert [each["name"] for each in api.rows("operators/")] == ["seen"]
    Grant.objects.all().delete()
    assert api.get("/api/v1/operators/").status_code == 403


def test_a_quiet_operators_runs_are_found_behind_a_busy_ones(three):
    three["unseen"].store(*(make.reconcile(name=f"busy-{number}") for number in range(50)))
    user = make.grantee(seen="viewer")
    found = Api(user).read("reconciles/")
    assert ([each["operator"] for each in found["results"]], found["next"]) == (["seen"], None)
    assert len(signed_in(user).get("/").context["page"].folds) == 1


def test_a_scraped_operator_can_be_granted_without_its_scraper(db):
    scraper = make.Reporter("hush", scrapes=[make.scrape("theirs"), make.scrape("hush-too")])
    user = make.grantee(theirs="operator")
    api, browser = Api(user), signed_in(user)
    (controller,) = api.rows("controllers/")
    assert (controller["state"], controller["metrics"]["total"]) == ("running", 10)
    assert api.read("status/")["sentence"] == "1 operator is scraped, and nothing needs attention."
    refusals = [
        api.delete(f"/api/v1/{r}/") for r in ("operators/theirs", f"controllers/{controller['id']}")
    ]
    assert [each.status_code for each in refusals] == [409, 409]
    urls = ("/", "/controllers/", f"/controllers/{controller['id']}/", "/webhooks/", "/metrics")
    for response in (*refusals, *map(browser.get, (*urls, "/api/v1/operators/"))):
        assert b"hush" not in response.content
        assert b"No manager" not in response.content
    scraper.fall_behind()
    assert api.read("status/")["sentence"] == "History is late: what is shown may be out of date."


def test_forgetting_a_scraper_retires_what_it_scraped_though_that_is_hidden(db):
    make.Reporter("shop", scrapes=[make.scrape("theirs")]).stop()
    api = Api(make.grantee(shop="operator"))
    assert api.read("status/")["sentence"].endswith("No manager of your operators is running.")
    assert api.delete("/api/v1/operators/shop/").status_code == 204
    assert not Operator.objects.filter(retired_at=None).exists()
    assert [each["action"] for each in api.rows("audit/")] == ["forget"]


def test_a_grant_may_come_before_its_operator(three):
    browser = signed_in(make.grantee(later="viewer"))
    assert "None of your operators has started yet You may see later." in text(browser, "/")
    make.Reporter("later")
    assert "The controller is running" in text(browser, "/")


def test_a_group_with_one_list_of_the_admin_keeps_it(three):
    user = make.user("auditor", is_staff=True)
    user.user_permissions.add(Permission.objects.get(codename="view_auditentry"))
    assert "unseen/widget" in text(signed_in(user), f"{ADMIN}/auditentry/")
    assert signed_in(user).get("/audit/").status_code == 403


def test_grants_are_made_in_the_admin_and_audited(superuser, shop):
    team, url = Group.objects.create(name="team"), "/admin/dashboard/grant/"
    form = {"operator": "shop", "role": "viewer", "group": team.pk}
    for wrong, said in (
        ({"group": ""}, "Choose either a group or a user."),
        ({"user": superuser.user.pk}, "Choose either a group or a user."),
        ({"operator": "Shop, too"}, "name has a-z"),
    ):
        assert said in Html(superuser.post(f"{url}add/", form | wrong)).text
    assert superuser.post(f"{url}add/", form).status_code == 302
    assert "already exists" in Html(superuser.post(f"{url}add/", form)).text
    change = f"{url}{Grant.objects.get().pk}/change/"
    changed = superuser.post(change, form | {"role": "operator", "operator": "shoe"}, follow=True)
    assert "No operator is named shoe yet" in Html(changed).text
    superuser.post(f"/admin/auth/group/{team.pk}/delete/", {"post": "yes"})

    entries = AuditEntry.objects.filter(action__contains="grant").order_by("id")
    assert list(entries.values_list("by", "action", "target")) == [
        ("root", "grant", "viewer on shop to group team"),
        ("root", "revoke-grant", "viewer on shop to group team"),
        ("root", "grant", "operator on shoe to group team"),
        ("root", "revoke-grant", "operator on shoe to group team"),
    ]
    assert "root granted viewer on shop to group team" in text(superuser, "/audit/", topic="access")


@pytest.mark.drill
def test_with_grants_no_page_makes_more_queries_for_more_rows(db, monkeypatch, no_checks_on_reads):
    freeze_time(monkeypatch)

    def count_queries(name, rows):
        browser, counts = signed_in(make.grantee(name, **{name: "operator"})), []
        for url in page_urls(busy_operator(name, rows=rows)):
            with CaptureQueriesContext(connection) as queries:
                assert browser.get(url).status_code == 200
            counts.append(len(queries))
        return counts

    assert count_queries("small", 2) == count_queries("large", 4)


def test_a_question_is_put_only_to_ones_own_operators(three, settings):
    settings.ANSWER_WAIT = 0.01
    api = Api(make.grantee(seen="viewer"))
    assert len(api.rows("explain/", kind="widget", namespace="default", name="one")) == 1
    assert {each.operator_name for each in ExplainRequest.objects.all()} == {"seen"}


def test_entries_from_before_grants_are_given_their_operator(three):
    AuditEntry.objects.update(operator_name="")
    import_module("controllers_app.migrations.0006_audit_by_operator").fill(apps, None)
    (entry,) = Api(make.grantee(seen="viewer")).rows("audit/")
    assert entry["target"] == "seen/widget: namespace other"
