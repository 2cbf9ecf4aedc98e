"""Every route in the URLconf, asked by every kind of user."""

import re
from copy import deepcopy
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from django.contrib import admin
from django.contrib.contenttypes.models import ContentType
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from controllers_app.models import (
    AuditEntry,
    Change,
    Cluster,
    Deploy,
    Finding,
    Manager,
    Operator,
    Pause,
    TrackedObject,
)
from core_app import scoping
from dashboard.accounts.tokens import create_token, make_login_link
from dashboard.checks.running import run_checks
from dashboard.http.middleware import POLICY
from dashboard.models import Grant
from tests.support import factories as make
from tests.support.pages import HTMX, busy_operator, freeze_time, page_urls

pytestmark = pytest.mark.usefixtures("no_checks_on_reads")
SIGN_IN = "sent to sign in"
ROLES = ("anonymous", "stranger", "viewer", "operator")  # a stranger is in no group


class Visit(NamedTuple):
    method: str
    url: str
    answers: tuple  # one for each of ROLES
    data: dict | None = None


@pytest.fixture
def users(db):
    return {role: make.user(role, is_staff=role != "stranger") for role in ROLES[1:]}


@pytest.fixture
def visits(users, monkeypatch):
    found = visits_to(busy_operator(), users["viewer"])
    freeze_time(monkeypatch)
    return found


def visits_to(shop, viewer):
    """Every route, with the ids of this operator's rows."""
    Grant.objects.get_or_create(user=viewer, operator="another")
    theirs = scoping.OperatorSet(frozenset([shop.snapshot["operator"]]))
    with scoping.activate(scoping.AccessScope(lambda permission: theirs)):
        return _visits(shop, viewer)


def _visits(shop, viewer):
    token, _ = create_token(viewer, "ci", by="viewer")
    controller, pause = shop.controller().pk, Pause.objects.first().pk
    finding = Finding.objects.open().first().pk
    link = make_login_link("viewer", "")
    everyone = (200,) * 4
    read, act = (SIGN_IN, 403, 200, 200), (SIGN_IN, 403, 403, 302)
    return [
        Visit("GET", "/healthz", everyone),
        Visit("GET", "/login/", everyone),
        Visit("GET", link, everyone),
        *(Visit("GET", url, (404,) * 4) for url in ("/login/sso/", "/login/sso/callback/")),
        Visit("POST", "/logout/", (SIGN_IN,) * 4),
        *(Visit("GET", url, read) for url in page_urls(shop)),
        Visit("GET", f"/controllers/{controller}/pause/", (SIGN_IN, 403, 403, 200)),
        Visit("POST", f"/controllers/{controller}/pause/", act, {"reason": "why"}),
        Visit("POST", f"/controllers/{controller}/reconcile/", act),
        Visit("POST", f"/pauses/{pause}/resume/", act),
        Visit("POST", f"/controllers/{controller}/forget/", act),
        Visit("POST", f"/managers/{shop.pk}/forget/", act),
        Visit("POST", f"/operators/{shop.row.operator_id}/forget/", act),
        Visit("GET", f"/findings/{finding}/acknowledge/", (SIGN_IN, 403, 403, 200)),
        Visit("POST", f"/findings/{finding}/acknowledge/", act, {"reason": "why"}),
        Visit("POST", f"/findings/{finding}/withdraw/", act),
        Visit(
            "POST",
            f"/api/v1/findings/{finding}/acknowledge/",
            (401, 403, 403, 200),
            {"reason": "why"},
        ),
        Visit("DELETE", f"/api/v1/findings/{finding}/acknowledge/", (401, 403, 403, 204)),
        Visit("GET", "/find/?q=nothing", read),
        Visit("GET", "/password/", read),
        Visit("GET", "/notifications/", read),
        Visit("GET", "/api/v1/notifications/", (401, 403, 200, 200)),
        Visit("POST", "/tokens/new/", read, {"name": "mine"}),
        Visit("POST", f"/tokens/{token.pk}/revoke/", (SIGN_IN, 403, 302, 404)),
        *api_visits(controller, pause),
        *admin_visits(viewer),
    ]


def api_visits(controller, pause):
    read = (401, 403, 200, 200)
    yield Visit("GET", "/metrics", read)
    for route in (
        "",
        "schema/",
        "reconciles/export.csv",
        "admissions/export.json",
        "changes/export.csv",
    ):
        yield Visit("GET", f"/api/v1/{route}", read)
    yield Visit("GET", "/api/v1/docs/", (SIGN_IN, 403, 200, 200))
    operator = f"operators/{Operator.objects.get()}"
    for route in ("operators/", f"{operator}/", "status/", "explain/?kind=widget&name=one"):
        yield Visit("GET", f"/api/v1/{route}", read)
    for route in (
        operator,
        f"controllers/{controller}",
        f"managers/{Manager.objects.get().pk}",
    ):
        yield Visit("DELETE", f"/api/v1/{route}/", (401, 403, 403, 409))
    yield Visit("GET", "/api/v1/nothing", (401, 403, 404, 404))
    models = {model._meta.model_name: model for model in admin.site._registry}
    listed = ("manager", "controller", "pause", "webhook", "conflict", "reconcile", "admission")
    listed += ("finding",)
    others = (
        ("audit", AuditEntry),
        ("objects", TrackedObject),
        ("deploys", Deploy),
        ("changes", Change),
    )
    for name, model in [*((f"{name}s", models[name]) for name in listed), *others]:
        yield Visit("GET", f"/api/v1/{name}/", read)
        yield Visit("GET", f"/api/v1/{name}/{model.objects.first().pk}/", read)
    body = {"controller": controller, "reason": "why", "namespace": "other"}
    yield Visit("POST", "/api/v1/pauses/", (401, 403, 403, 201), body)
    yield Visit("DELETE", f"/api/v1/pauses/{pause}/", (401, 403, 403, 204))
    yield Visit("POST", f"/api/v1/controllers/{controller}/reconcile/", (401, 403, 403, 202))


def admin_visits(user):
    def staff(answer):
        return SIGN_IN, 403, answer, answer

    for route in ("", "password_change/", "password_change/done/", "jsi18n/", "controllers_app/"):
        yield Visit("GET", f"/admin/{route}", staff(200))
    yield Visit("GET", "/admin/login/", staff(302))
    yield Visit("POST", "/admin/logout/", (SIGN_IN, 403, SIGN_IN, SIGN_IN))
    yield Visit("GET", "/admin/autocomplete/", staff(403))
    yield Visit("GET", "/admin/nothing", staff(404))
    yield Visit("GET", f"/admin/r/{ContentType.objects.get_for_model(user).pk}/1/", staff(404))
    yield Visit("GET", f"/admin/auth/user/{user.pk}/password/", staff(403))
    for model in admin.site._registry:
        base = f"/admin/{model._meta.app_label}/{model._meta.model_name}/"
        row = f"{base}{model.objects.first().pk}/"
        read = staff(403 if model._meta.app_label in ("auth", "dashboard") else 200)
        yield from (Visit("GET", url, read) for url in (base, f"{row}change/", f"{row}history/"))
        yield Visit("GET", row, staff(302))
        for url in (f"{base}add/", f"{row}change/", f"{row}delete/"):
            yield Visit("POST", url, staff(403))


def ask(client, visit):
    """The response, after any detour by the admin's own sign-in."""
    if visit.url.startswith("/api/") and visit.method != "GET":
        send = getattr(client, visit.method.lower())
        return send(visit.url, visit.data or {}, content_type="application/json")
    response = getattr(client, visit.method.lower())(visit.url, visit.data)
    while response.get("Location", "").partition("?")[0] == "/admin/login/" or (
        visit.url == "/admin/logout/" and response.get("Location") == "/admin/"
    ):
        response = client.get(response["Location"])
    return response


def routes(patterns, prefix=""):
    for pattern in patterns:
        route = prefix + str(pattern.pattern).removeprefix("^")
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, route)
        else:
            yield route


def test_the_walk_covers_every_route(visits):
    walked = {resolve(urlsplit(visit.url).path).route for visit in visits}
    assert walked == set(routes(get_resolver().url_patterns))


@pytest.mark.parametrize("role", ROLES)
def test_every_route_gives_each_role_only_what_it_may_have(visits, users, role):
    expected, actual = {}, {}
    client = Client()
    if role in users:
        client.force_login(users[role])
    cookies = client.cookies
    for visit in visits:
        with transaction.atomic():
            client.cookies = deepcopy(cookies)
            response = ask(client, visit)
            b"".join(getattr(response, "streaming_content", ()))
            transaction.set_rollback(True)
        to_sign_in = response.get("Location", "").partition("?")[0] == "/login/"
        actual[visit[:2]] = SIGN_IN if to_sign_in else response.status_code
        expected[visit[:2]] = visit.answers[ROLES.index(role)]
        assert response["Content-Security-Policy"] == POLICY
    assert actual == expected


def test_no_route_changes_anything_without_a_csrf_token(visits, users):
    client = Client(enforce_csrf_checks=True)
    client.force_login(users["operator"])
    audited = AuditEntry.objects.count()
    unsafe = [visit for visit in visits if visit.method != "GET"]
    unsafe += [Visit("POST", visit.url, ()) for visit in visits if visit.url.startswith("/login/")]
    for visit in unsafe:
        response = ask(client, visit)
        assert response.status_code == 403, visit.url
        assert b"That form has expired" in response.content or b"CSRF" in response.content
    assert AuditEntry.objects.count() == audited


HIDDEN = "hush"  # in every name and text that is only the other operator's
SEARCHES = ("/history/", "/history/admissions/", "/history/changes/")
FIELDS = ("operator", "controller", "path", "namespace", "name", "kind", "user", "writer")
FIELDS += ("cluster",)
VARYING = re.compile(rb"[a-zA-Z0-9]{64}")  # a CSRF token is masked anew each time


def other_operator():
    """It shares an object, a controller's name and a path with shop, and has its own of each."""
    other = busy_operator(HIDDEN, words=f"{HIDDEN}-words")
    kind = {"api_version": f"{HIDDEN}.example.com/v1", "kind": "Hushling"}
    where = {"namespace": f"{HIDDEN}-space", "name": f"one-{HIDDEN}"}
    other.report(
        controllers=[*other.snapshot["controllers"], make.controller(HIDDEN, **kind)],
        webhooks=[*other.snapshot["webhooks"], make.webhook(f"/{HIDDEN}")],
        scrapes=[make.scrape(f"{HIDDEN}-scraped")],
    )
    other.store(
        *(make.reconcile(controller=HIDDEN, **kind, **where), make.reconcile(**where)),
        make.admission(path=f"/{HIDDEN}", user=HIDDEN, **kind, **where),
        make.change(writer=HIDDEN, **kind, **where),
    )
    other.go_silent()  # of which every page would warn
    make.Reporter(f"{HIDDEN}-far", on=make.cluster(f"{HIDDEN}-cluster"), scrapes=[make.scrape()])
    return other


def probes():
    """What someone would ask who wanted to learn of the other operator."""
    for url in SEARCHES:
        for query in (HIDDEN, "since:deploy", "-operator:shop", f"operator:{HIDDEN}"):
            yield Visit("GET", f"{url}?q={query}", ())
    for query in ("one", "one-", f"one-{HIDDEN}", "hushling/one", "nothing/one"):
        yield Visit("GET", f"/find/?q={query}", ())
    for query in (
        "kind=nothing&name=one",
        "kind=hushling&name=one",
        "kind=widget&name=one-",
        "kind=widget&name=one&operator=nobody",
        f"kind=widget&name=one&operator={HIDDEN}",
        f"kind=widget&name=one-{HIDDEN}",
    ):
        yield Visit("GET", f"/api/v1/explain/?{query}", ())
    yield Visit("GET", "/object/?kind=nothing&name=one", ())
    for url in ("/", "/metrics", "/api/v1/status/", "/api/v1/operators/"):
        yield Visit("GET", f"{url}?cluster={HIDDEN}-cluster", ())
    for route in ("reconciles", "admissions", "changes"):
        yield Visit("GET", f"/api/v1/{route}/?stored_after=0", ())
    yield Visit("GET", "/admin/controllers_app/controller/?_facets=1", ())


def answers_to(user, visits):
    client, answers = Client(), {}
    client.force_login(user)
    cookies = client.cookies
    for visit in visits:
        with transaction.atomic():
            client.cookies = deepcopy(cookies)
            response = ask(client, visit)
            body = VARYING.sub(b"", response.getvalue()).decode()
            transaction.set_rollback(True)
        # What an action makes has a new id, time or secret.
        is_made = visit.method == "POST" and response.status_code in (200, 201)
        answers[visit[:2]] = (
            response.status_code,
            f"{response.get('Location')} {response.get('HX-Trigger')}",
            HIDDEN in body.lower() if is_made else body,
        )
    client.cookies = cookies
    for url in SEARCHES:
        for field in FIELDS:
            found = client.get(url, {"q": f"{field}:"}, headers=HTMX | {"HX-Target": "suggestions"})
            answers["suggestions", url + field] = (found.status_code, "", found.content.decode())
    return answers


@pytest.mark.parametrize("role", ["operator", pytest.param("viewer", marks=pytest.mark.drill)])
def test_a_grant_shows_no_trace_of_another_operator(users, role, monkeypatch):
    """Every answer is what it would be if the other operator had never been."""
    shop, other = busy_operator(), other_operator()
    entries = [make.cluster_webhook(ours=True), make.cluster_webhook(HIDDEN)]
    shop.report(
        cluster_webhooks=make.cluster_webhooks(*entries), scrapes=[make.scrape(f"{HIDDEN}-too")]
    )
    own = visits_to(shop, users["viewer"])
    pause = Visit(
        "POST", "/api/v1/pauses/?", (), {"controller": other.controller().pk, "reason": "why"}
    )
    every = (*visits_to(other, users["viewer"]), *probes(), pause, *own)
    visits = list({visit[:2]: visit for visit in every}.values())
    user = make.grantee(shop=role)
    freeze_time(monkeypatch)
    run_checks()

    beside = answers_to(user, visits)
    AuditEntry.objects.exclude(operator_name="shop").delete()
    Operator.objects.exclude(name="shop").delete()
    Finding.objects.filter(operator=None).delete()
    Cluster.objects.filter(operators=None).delete()
    alone = answers_to(user, visits)

    for asked, answer in beside.items():
        assert answer == alone[asked], asked
        assert HIDDEN in asked[1] or HIDDEN not in str(answer).lower(), asked
    for visit in own:
        status, location, _ = beside[visit[:2]]
        expected = 403 if "/notifications/" in visit.url else visit.answers[ROLES.index(role)]
        if "/tokens/" not in visit.url and "/admin/log" not in visit.url:
            assert (SIGN_IN if location.startswith("/login/") else status) == expected, visit
    assert "shop" in beside["suggestions", "/history/operator"][2]
    assert "default" in beside["suggestions", "/history/changes/namespace"][2]
