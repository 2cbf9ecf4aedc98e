"""Who may call what."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import Permission
from django.db import OperationalError, connection
from django.test import Client
from django.utils import timezone

from controllers_app import actions
from controllers_app.models import AuditEntry, Pause
from dashboard.accounts.tokens import revoke_token
from dashboard.api.urls import router
from dashboard.models import ApiToken
from tests.support.factories import log_line, reconcile

READS = [
    *(f"/api/v1/{prefix}/" for prefix, _, _ in router.registry if prefix != "explain"),
    "/api/v1/explain/?kind=widget&name=one",
    *("/api/v1/", "/api/v1/schema/", "/metrics"),
    *("/api/v1/reconciles/export.csv", "/api/v1/admissions/export.json"),
]


@pytest.mark.parametrize("url", READS)
def test_reading_takes_a_group(url, client, viewer, shop):
    anonymous = client.get(url)
    assert anonymous.status_code == 401
    assert anonymous["WWW-Authenticate"].startswith("Bearer")
    assert viewer.get(url).status_code == 200
    viewer.user.groups.clear()
    assert viewer.get(url).status_code == 403


def test_a_viewer_cannot_act_and_is_told_what_it_takes(viewer, shop):
    widget = shop.controller()
    pause, _ = actions.pause(widget, by="ann", reason="migration")
    audited = AuditEntry.objects.count()
    attempts = {
        "pause_controller": viewer.send("pauses/", {"controller": widget.pk, "reason": "x"}),
        "resume_controller": viewer.delete(f"/api/v1/pauses/{pause.pk}/"),
        "reconcile_controller": viewer.send(f"controllers/{widget.pk}/reconcile/"),
    }
    for permission, response in attempts.items():
        assert response.status_code == 403
        assert permission in response.json()["detail"]
    assert AuditEntry.objects.count() == audited


def test_each_action_has_a_permission_of_its_own(viewer, shop):
    viewer.user.user_permissions.add(Permission.objects.get(codename="pause_controller"))
    made = viewer.send("pauses/", {"controller": shop.controller().pk, "reason": "x"})
    assert made.status_code == 201
    assert viewer.delete(f"/api/v1/pauses/{made.json()['id']}/").status_code == 403


def test_a_session_reads_but_needs_the_csrf_token_to_write(operator, shop):
    browser = Client(enforce_csrf_checks=True)
    browser.force_login(operator.user)
    assert browser.get("/api/v1/pauses/").status_code == 200
    body = {"controller": shop.controller().pk, "reason": "x"}
    assert browser.post("/api/v1/pauses/", body, "application/json").status_code == 403
    assert not Pause.objects.exists()


@pytest.mark.parametrize("end", ["revoked", "expired", "user deactivated"])
def test_a_token_stops_working(end, viewer):
    assert viewer.rows("managers/") == []
    token = ApiToken.objects.get()
    assert token.last_used_at
    if end == "revoked":
        revoke_token(token, by="ann")
    elif end == "expired":
        ApiToken.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    else:
        viewer.user.is_active = False
        viewer.user.save()
    assert viewer.get("/api/v1/managers/").status_code == 401


@pytest.mark.parametrize("header", ["Bearer", "Bearer wrong", "Bearer \0é", "Basic YTpi"])
def test_a_bad_authorization_header_is_a_401(header, client, db):
    assert client.get("/api/v1/managers/", headers={"Authorization": header}).status_code == 401


def test_viewers_get_no_logs_or_tracebacks_by_any_route(viewer, operator, shop):
    shop.store(reconcile(outcome="error", traceback="hush-1", logs=[log_line("hush-2")]))
    pk = viewer.rows("reconciles/")[0]["id"]
    for route in ("", f"{pk}/", "export.csv", "export.json"):
        url = f"/api/v1/reconciles/{route}"
        assert operator.get(url).getvalue().count(b"hush") == 2
        assert b"hush" not in viewer.get(url).getvalue()
    for word in ("hush-1", "hush-2"):
        assert len(operator.rows("reconciles/", q=word)) == 1
        assert viewer.rows("reconciles/", q=word) == []


def test_probes_may_use_any_host_but_nothing_else_may(viewer, client, settings):
    settings.ALLOWED_HOSTS = [".localhost"]
    pod = {"Host": "pod.invalid:8000"}
    assert client.get("/healthz", headers=pod).status_code == 200
    assert viewer.get("/metrics", headers=pod).status_code == 200
    assert viewer.get("/api/v1/managers/", headers=pod).status_code == 400


def test_a_database_outage_is_a_503(viewer, client):
    def refuse(*_):
        raise OperationalError("connection refused")

    with connection.execute_wrapper(refuse):
        assert client.get("/healthz").status_code == 503
        assert viewer.get("/api/v1/managers/").status_code == 503


def test_the_reference_sends_a_visitor_to_sign_in_and_back(client, viewer):
    assert client.get("/api/v1/docs/")["Location"] == "/login/?next=/api/v1/docs/"
    assert viewer.get("/api/v1/docs/").status_code == 200
