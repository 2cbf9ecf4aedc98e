"""The database stops, freezes, is locked, or is offered text that it would refuse."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import psutil
import psycopg
import pytest
import requests

from pilothouse.reports.text import MAX_MESSAGE_CHARS
from tests.drills.installations import frozen
from tests.drills.tallied import AWKWARD_TEXTS
from tests.drills.waiting import until

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]


def given_up(fleet):
    return sum(each.stderr.count("Cannot write to the database") for each in fleet.workers)


def probe(port, path):
    with requests.Session() as session:
        session.trust_env = False
        return session.get(f"http://127.0.0.1:{port}{path}", timeout=30).status_code


@contextmanager
def server_frozen(fleet):
    """Its kernel still takes connections and acknowledges data, so TCP notices nothing."""
    postmaster = psutil.Process(fleet.postgres.process.pid)
    with frozen(postmaster.pid), ExitStack() as children:
        until(lambda: postmaster.status() == psutil.STATUS_STOPPED)
        for child in postmaster.children():
            children.enter_context(frozen(child.pid))
        yield


@contextmanager
def open_connections_frozen(fleet):
    """As behind a proxy that has lost its server: new connections work, and old ones never do."""

    def freeze_between_transactions(pid):
        with suppress(psutil.NoSuchProcess, ProcessLookupError), ExitStack() as attempt:
            backend = psutil.Process(pid)
            attempt.enter_context(frozen(pid))
            until(lambda: backend.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))
            if not " ".join(backend.cmdline()).strip().endswith(" idle"):
                return False  # It might hold a lock.
            backends.push(attempt.pop_all())
        return True

    with ExitStack() as backends:
        for (pid,) in fleet.sql("SELECT pid FROM pg_stat_activity WHERE application_name != ''"):
            until(lambda pid=pid: freeze_between_transactions(pid))
        yield


def test_a_stopped_postgresql_loses_nothing(fleet, drill):
    before = given_up(fleet)
    with drill.one_held(), ExitStack() as outage:
        with suppress(psycopg.OperationalError), fleet.worker_held_in_mid_batch():
            outage.callback(fleet.postgres.start_server)
            fleet.postgres.stop_server()
        assert [web.request("GET", "/healthz").status_code for web in fleet.webs] == [503, 503]
        until(lambda: given_up(fleet) > before)  # so that only the manager still has the batch
        drill.work_goes_on()
    drill.finish()


def test_a_frozen_postgresql_hangs_no_request_and_loses_nothing(fleet, drill):
    web, before = fleet.web, given_up(fleet)
    with web.browser() as browser, drill.one_held(), server_frozen(fleet):
        # First and alone, so that it gets a connection kept from before the freeze.
        answer = web.request("GET", "controllers/")
        with ThreadPoolExecutor() as pool:
            page = pool.submit(browser.get, web.url, timeout=30)
            health = pool.map(lambda each: each.request("GET", "/healthz"), fleet.webs)
        for response in (answer, page.result()):
            assert response.status_code == 503
            assert "The database is not answering" in response.text
        assert [response.status_code for response in health] == [503, 503]

        until(lambda: given_up(fleet) > before)
        for port in fleet.probe_ports:
            assert (probe(port, "/healthz"), probe(port, "/readyz")) == (200, 200)
        drill.work_goes_on()
    assert [each.request("GET", "/healthz").status_code for each in fleet.webs] == [200, 200]
    drill.finish()


def test_connections_that_never_answer_again_are_replaced(fleet, drill):
    with open_connections_frozen(fleet):
        assert [web.request("GET", "/healthz").status_code for web in fleet.webs] == [200, 200]
        drill.work_goes_on()
        with drill.pause() as state:
            drill.pause_holds(state)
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
