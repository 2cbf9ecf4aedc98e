import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest
from django.core.cache import caches
from django.db import connection

from dashboard.accounts import throttle
from dashboard.accounts.tokens import make_login_link
from tests.support import factories as make
from tests.support.pages import HTMX, Html

PASSWORD = "correct horse battery"


@pytest.fixture(autouse=True)
def ada(db):
    return make.user("ada", "viewer", password=PASSWORD, is_staff=True)


def attempt(client, password, username="ada", address="127.0.0.1", url="/login/"):
    return client.post(url, {"username": username, "password": password}, REMOTE_ADDR=address)


def is_signed_in(client):
    return client.get("/").status_code == 200


def test_signing_in_leads_back_to_the_page_that_was_asked_for(client):
    form = client.get("/history/?q=outcome:error")["Location"]
    assert attempt(client, PASSWORD, url=form)["Location"] == "/history/?q=outcome:error"


def test_signing_in_never_leads_to_another_site(client):
    assert attempt(client, PASSWORD, url="/login/?next=//example.org/")["Location"] == "/"


def test_a_wrong_password_and_an_unknown_user_get_the_same_answer(client):
    wrong, unknown = attempt(client, "wrong"), attempt(client, "wrong", "nobody")
    assert "do not match" in Html(wrong).text
    assert Html(wrong).text == Html(unknown).text
    assert not is_signed_in(client)


def test_after_five_failures_even_the_right_password_waits(client, monkeypatch):
    assert [attempt(client, "wrong").status_code for _ in range(5)] == [200] * 5
    refused = attempt(client, PASSWORD)
    assert refused.status_code == 429
    assert 0 < int(refused["Retry-After"]) <= 900
    assert "Try again in 15 minutes" in Html(refused).text
    assert not is_signed_in(client)

    def later(minutes):
        monkeypatch.setattr(throttle, "time", Mock(time=lambda: time.time() + 60 * minutes))

    later(10)
    for _ in range(5):  # Trying again does not prolong the wait.
        assert "Try again in 5 minutes" in Html(attempt(client, "wrong")).text
    later(15)
    assert attempt(client, PASSWORD).status_code == 302


def test_failures_from_one_address_do_not_lock_the_user_out_of_another(client):
    for _ in range(throttle.PER_USER):
        attempt(client, "wrong")
    assert attempt(client, PASSWORD, address="127.0.0.2").status_code == 302


def test_one_user_cannot_be_tried_from_many_addresses(client):
    for number in range(throttle.PER_USER):
        attempt(client, "wrong", address=f"127.0.1.{number}")
    assert attempt(client, PASSWORD).status_code == 429


def test_many_users_cannot_be_tried_from_one_address(client):
    for number in range(throttle.PER_ADDRESS):
        attempt(client, "wrong", f"user-{number}")
    assert attempt(client, PASSWORD).status_code == 429


def test_signing_in_forgives_earlier_slips(client):
    for _ in range(2):
        for _ in range(4):
            attempt(client, "wrong")
        assert attempt(client, PASSWORD).status_code == 302


def test_signing_in_as_oneself_forgives_no_guess_at_another_user(client):
    for number in range(throttle.PER_ADDRESS - 1):
        attempt(client, "wrong", f"user-{number}")
    for _ in range(3):
        assert attempt(client, PASSWORD).status_code == 302
    assert [attempt(client, "wrong", "bob").status_code for _ in range(2)] == [200, 429]


@pytest.mark.django_db(transaction=True)
def test_attempts_made_at_once_pass_drfs_throttle_alone_but_not_our_lock(monkeypatch):
    together = threading.Barrier(8)

    def let_through(is_allowed):
        def one(_):
            with closing(connection):
                together.wait(30)
                return is_allowed()

        with ThreadPoolExecutor(8) as threads:
            return sum(threads.map(one, range(8)))

    assert let_through(lambda: throttle.begin_attempt("bob", "127.0.0.1") is None) == 5

    # Between reading a count and writing it, DRF looks at the clock.
    monkeypatch.setattr(throttle.Limit, "timer", lambda _: time.time() + 0 * together.wait(30))
    assert let_through(lambda: throttle.Limit(5, "eve", None).allow_request(None, None)) == 8
    caches["sign_in"].clear()  # It is no model's table, so it outlives the test.


def test_the_admin_checks_no_password_of_its_own(client):
    response = attempt(client, PASSWORD, url="/admin/login/")
    assert response["Location"] == "/login/?next=/admin/"
    assert not is_signed_in(client)


def test_a_link_survives_a_preview_and_signs_in_once(client):
    link = make_login_link("ada", "")
    assert "Sign in as ada" in Html(client.get(link)).text
    assert not is_signed_in(client)
    assert client.post(link)["Location"] == "/"
    assert is_signed_in(client)

    client.post("/logout/")
    again = client.post(link)
    assert again.status_code == 410
    assert "pilothouse login-link" in Html(again).text
    assert not is_signed_in(client)


def test_an_expired_session_sends_the_whole_window_to_sign_in(client):
    headers = HTMX | {"HX-Current-URL": "http://testserver/controllers/?period=1h"}
    response = client.get("/controllers/1/pause/", headers=headers)
    assert response["HX-Redirect"] == "/login/?next=/controllers/%3Fperiod%3D1h&ended=1"
    assert b"Your session has ended" in client.get(response["HX-Redirect"]).content
    assert not response.content


def test_a_user_in_no_group_can_sign_out_of_the_refusal(client, db):
    client.force_login(make.user("stranger"))
    refused = client.get("/")
    assert refused.status_code == 403
    assert Html(refused).all("form", action="/logout/")
    assert "Go to the overview" not in Html(refused).text
