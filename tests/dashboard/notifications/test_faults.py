"""Receivers that are down or slow, several workers, and a database that cannot be used."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import OperationalError, connection

from controllers_app.models import Finding
from dashboard.checks.running import run_checks
from dashboard.notifications import delivering
from dashboard.notifications.models import ReceiverStatus
from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.page_fixtures import signed_in

REFUSED = "It refused the connection."
OPENED = "Error: Trouble (shop, east)"
DATABASE_MESSAGES = [
    "Error: Pilothouse cannot use its database",
    "Resolved: Pilothouse can use its database again",
]


def test_workers_that_run_at_the_same_moment_send_one_message(on_call):
    inbox = on_call.start(on_call.Inbox(), workers=4)
    on_call.open()
    together = threading.Barrier(4)

    def step(worker):
        together.wait()
        worker.step()
        worker.wait()
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            list(pool.map(step, on_call.workers))
            on_call.now += timedelta(seconds=5)
    assert inbox.titles == [OPENED]


def test_another_worker_sends_what_a_dead_one_had_claimed(on_call, inbox):
    on_call.open()
    on_call.run(0)
    on_call.now += timedelta(seconds=5)
    lost = delivering.claim(inbox, ReceiverStatus.objects.get(), on_call.now)
    on_call.run(45, step=15)
    assert inbox.titles == []
    on_call.run(20, step=20)
    assert [message.title for message in inbox.received] == [lost.message.title]
    delivering.record(lost, REFUSED, on_call.now)
    assert ReceiverStatus.objects.get().state == "working"


def test_a_receiver_that_hangs_holds_up_neither_history_nor_the_others(on_call):
    slow = on_call.start(on_call.Inbox(), quick := on_call.Inbox(2), workers=2)
    slow.answering.clear()
    finding = on_call.open()
    on_call.run(10, wait=False)
    eventually(lambda: slow.attempts and quick.received)
    make.Reporter("other").store(make.reconcile())
    on_call.end(finding)
    on_call.run(0, wait=False)
    assert (len(slow.attempts), slow.received) == (1, [])
    slow.answering.set()
    on_call.run(15)
    assert slow.titles == quick.titles == [OPENED, "Resolved: Trouble (shop, east)"]


def test_a_receiver_that_is_down_is_retried_and_shown(on_call, viewer):
    down, other = on_call.Inbox(), on_call.Inbox(2)
    on_call.start(down, other, severities=("error", "warning"))
    down.fail_with(REFUSED)
    on_call.open()
    on_call.run(45)
    assert len(down.attempts) == 4  # These were after 5, 10, 20 and 40 s.
    run_checks()
    finding = Finding.objects.open().get(code="notification-failing")
    assert (finding.severity, finding.operator) == ("warning", None)
    assert finding.message == f"Messages do not reach receiver 1 (JSON). {REFUSED}"
    assert REFUSED in viewer.get("/notifications/").text
    shown = viewer.get("/api/v1/notifications/").json()["results"]
    assert [(each["state"], each["last_error"], each["waiting"]) for each in shown] == [
        ("failing", REFUSED, 1),
        ("working", "", 0),
    ]

    down.fail_with("")
    on_call.run(35)
    assert down.titles == [OPENED]
    assert other.titles == [OPENED, "Warning: Failed notifications to receiver 1 (JSON)"]
    (message,) = viewer.get("/api/v1/notifications/").json()["results"][0]["messages"]
    assert (message["title"], message["attempts"], message["error"]) == (OPENED, 5, "")
    run_checks()
    assert not Finding.objects.open().filter(code="notification-failing").exists()


def test_a_receiver_that_has_been_removed_is_no_longer_a_problem(on_call, inbox, viewer):
    on_call.now -= timedelta(minutes=5)
    inbox.fail_with(REFUSED)
    on_call.open()
    on_call.run(20)
    run_checks()
    assert not Finding.objects.filter(code="notification-failing").exists()
    assert "not in use" in viewer.get("/notifications/").text


def test_users_with_grants_do_not_see_the_receivers(db):
    client = signed_in(make.grantee(shop="operator"))
    assert client.get("/notifications/").status_code == 403
    assert client.get("/api/v1/notifications/").status_code == 403


def test_a_finding_that_came_went_and_was_pruned_while_a_receiver_was_down_is_told(on_call, inbox):
    inbox.fail_with(REFUSED)
    finding = on_call.open()
    on_call.run(10)
    on_call.end(finding)
    on_call.run(0)
    finding.delete()
    inbox.fail_with("")
    on_call.run(30)
    assert inbox.titles == ["Resolved: Trouble (shop, east)"]
    assert "The registry answers 503." in inbox.text
    assert "could not be delivered in time" in inbox.text


def test_a_retry_pages_under_the_same_key(on_call):
    pager = on_call.start(on_call.Inbox(kind="pager"))
    pager.fail_with("It did not answer in time.")
    on_call.open()
    on_call.run(5)
    on_call.open("Another")
    pager.fail_with("")
    on_call.run(20)
    assert (len(pager.attempts), len({each.incident for each in pager.attempts})) == (2, 1)


@contextmanager
def refused_writes():
    def refuse(execute, sql, *arguments):
        if sql.startswith(("INSERT", "UPDATE", "DELETE")):
            raise OperationalError("The test refuses writes.")
        return execute(sql, *arguments)

    with connection.execute_wrapper(refuse):
        yield


def test_an_outage_of_the_database_is_announced_without_redis(on_call, inbox):
    with refused_writes():
        on_call.run(55)
    on_call.run(10)
    assert inbox.titles == []
    inbox.fail_with(REFUSED)
    with refused_writes():
        on_call.run(80)
        inbox.fail_with("")
        on_call.run(60)
        assert inbox.titles == DATABASE_MESSAGES[:1]
    on_call.run(10)
    assert inbox.titles == DATABASE_MESSAGES


@pytest.mark.integration
def test_redis_keeps_workers_from_repeating_an_outage_even_across_a_restart(
    on_call, settings, tmp_path
):
    with RedisServer(tmp_path / "redis") as redis:
        settings.REDIS_URL = redis.url
        inbox = on_call.start(on_call.Inbox(), workers=2)
        on_call.run(0)
        with refused_writes():
            on_call.run(90, step=15)
        on_call.start(inbox, workers=2)
        on_call.run(10)
    assert inbox.titles == DATABASE_MESSAGES
