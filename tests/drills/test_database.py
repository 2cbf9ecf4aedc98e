"""The database stops, is locked, or is offered text that it would refuse."""

import sqlite3
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest

from pilothouse.history.records import MAX_MESSAGE_CHARS
from tests.drills.tallied import AWKWARD_TEXTS
from tests.drills.waiting import until

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]


def test_a_stopped_postgresql_loses_nothing(fleet, drill):
    def given_up():
        return sum(each.stderr.count("Cannot write to the database") for each in fleet.workers)

    before = given_up()
    with drill.one_held(), ExitStack() as outage:
        with suppress(psycopg.OperationalError), fleet.worker_held_in_mid_batch():
            outage.callback(fleet.postgres.start_server)
            fleet.postgres.stop_server()
        assert [web.request("GET", "/healthz").status_code for web in fleet.webs] == [503, 503]
        until(lambda: given_up() > before)  # so that only the manager still has the batch
        drill.work_goes_on()
    drill.finish()


def test_a_locked_postgresql_loses_nothing(fleet, drill):
    with drill.one_held(), fleet.tables_locked("%", "ACCESS EXCLUSIVE"):
        until(lambda: set(fleet.managers) <= set(fleet.blocked()))
        drill.work_goes_on()
    drill.finish()


@pytest.mark.parametrize("drill", ["embedded"], indirect=True)
def test_a_locked_sqlite_loses_nothing_and_can_still_be_read(drill):
    with closing(sqlite3.connect(drill.web.data / "db.sqlite3", timeout=120)) as database:
        database.execute("BEGIN EXCLUSIVE")
        until(lambda: "database is locked" in drill.web.stderr)  # for longer than writers wait
        drill.work_goes_on()
        assert drill.ledger().lost  # for now
    drill.finish()


@pytest.mark.parametrize("drill", ["embedded", "fleet"], indirect=True)
def test_a_nul_a_lone_surrogate_and_a_huge_error_block_nothing(drill):
    for name in AWKWARD_TEXTS:
        drill.order("complain", name)
        drill.traffic.refusal(name)
    until(lambda: len(drill.calls("complain")) >= len(AWKWARD_TEXTS))
    drill.finish()

    for name, kept in {"nul": r"a\x00b", "surrogate": r"a\ud800b", "huge": "… [cut from"}.items():
        (run,) = drill.web.results("reconciles/", namespace=drill.namespace, name=name)
        (admission,) = drill.web.results("admissions/", namespace=drill.namespace, name=name)
        assert kept in run["traceback"]
        for text in (run["error"], run["logs"][1]["message"], admission["message"]):
            assert kept in text
            assert len(text) <= MAX_MESSAGE_CHARS
    with drill.web.browser() as browser:
        page = browser.get(f"{drill.web.url}/history/", params={"q": "outcome:terminal"})
        assert r"a\ud800b" in page.text
