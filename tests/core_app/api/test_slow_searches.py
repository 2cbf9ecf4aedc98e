"""A search that takes too long is cancelled in the database, and its user is told what to do."""

from dataclasses import replace

import pytest
from django.core.management import CommandError, call_command
from django.db import OperationalError, connection
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL

from controllers_app.models import Reconcile
from controllers_app.search.reconciles import RECONCILE_SEARCH
from core_app.search import fields, timeout
from core_app.search.language import Search
from tests.support import factories as make
from tests.support.pages import Html

ADVICE = "The search was cancelled after 0.05 s. Narrow it with a time range"
ENDLESS = """(
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n FROM numbers)
    SELECT count(*) FROM numbers
) > 0"""


@pytest.fixture(autouse=True)
def _every_search_is_endless(monkeypatch, shop):
    shop.store(make.reconcile())
    monkeypatch.setattr(timeout, "SECONDS", 0.05)
    endless = Q(RawSQL(ENDLESS, [], output_field=BooleanField()))
    monkeypatch.setattr(Search, "condition", lambda *args, **options: endless)


@pytest.mark.parametrize("route", ["?q=a", "?q=a&stored_after=0", "export.csv?q=a"])
def test_the_api_answers_with_an_error_and_no_results(viewer, route):
    response = viewer.get(f"/api/v1/reconciles/{route}")
    assert (response.status_code, list(response.json())) == (422, ["detail"])
    assert response.json()["detail"].startswith(ADVICE)


def test_the_page_keeps_the_search_and_does_not_repeat_it(client, viewer):
    client.force_login(viewer.user)
    response = client.get("/history/", {"q": "needle"})
    assert response.status_code == 422
    assert Html(response, "mistake").text.startswith(ADVICE)
    assert b'value="needle"' in response.content
    assert b"Nothing matches" not in response.content
    assert b'hx-trigger="refresh"' not in response.content


def test_a_refresh_shows_the_message_and_no_outage(client, viewer):
    client.force_login(viewer.user)
    response = client.get("/history/", {"q": "needle"}, headers={"HX-Request": "true"})
    assert response.status_code == 200
    assert Html(response, "mistake").text.startswith(ADVICE)


def test_the_command_fails_with_the_message():
    with pytest.raises(CommandError, match=ADVICE):
        call_command("history", "needle")


def test_following_ends_with_the_message_when_a_later_search_is_cancelled(monkeypatch):
    conditions = iter([Q(), Q(RawSQL(ENDLESS, [], output_field=BooleanField()))])
    monkeypatch.setattr(Search, "condition", lambda *args, **options: next(conditions))
    monkeypatch.setattr("core_app.api.history.highest_committed_id", lambda *args: next(ids))
    ids = iter([0, Reconcile.objects.get().pk])
    with pytest.raises(CommandError, match=ADVICE):
        call_command("history", "needle", "--follow")


def test_slow_suggestions_are_given_up():
    endless = Reconcile.objects.filter(RawSQL(ENDLESS, [], output_field=BooleanField()))
    field = replace(
        fields.exact("name", ""), known=lambda _: endless.values_list("name", flat=True)
    )
    assert replace(RECONCILE_SEARCH, fields=[field]).suggest("name:") == []


def test_later_queries_on_the_connection_have_no_limit(monkeypatch):
    monkeypatch.setattr(timeout, "SECONDS", 0)
    with pytest.raises(timeout.SearchTimeout), timeout.time_limit():
        connection.cursor().execute(f"SELECT {ENDLESS}")
    long = ENDLESS.replace("n FROM numbers)", "n + 1 FROM numbers WHERE n < 100000)")
    assert connection.cursor().execute(f"SELECT {long}").fetchone()[0]
    assert Reconcile.objects.count() == 1


def test_an_outage_is_not_taken_for_a_slow_search():
    with pytest.raises(OperationalError), timeout.time_limit():
        raise OperationalError("the server closed the connection")
