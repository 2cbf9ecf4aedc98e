"""What a release stored opens whole, and code of two releases never shares a database."""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import psycopg
import pytest
import requests
from redis import Redis

from pilothouse.local.redis import RedisServer
from pilothouse.reports.records import Write
from pilothouse.reports.snapshot import HandlerInfo, Snapshot, WatchedKind
from pilothouse.reports.wire import VERSION, decode, queue_name
from pilothouse.testing import eventually
from tests.support.command import PILOTHOUSE, Command, Server, run_to_end, unpacked
from tests.support.postgres import PostgresServer, programs_folder
from tests.upgrade.record import PASSWORD

RELEASES = sorted(each.name for each in Path(__file__).parent.glob("releases/*"))
SQLITE = pytest.param("sqlite", marks=pytest.mark.sqlite)
DATABASES = [SQLITE, pytest.param("postgres", marks=pytest.mark.postgres)]
WORKER = "-A dashboard.celery worker -P solo --without-gossip --without-mingle --without-heartbeat"
NEWER = "A newer release of Pilothouse has migrated this database"


class Installation:
    """A release's data folder and database, with the batches that it left in Redis."""

    def __init__(self, fixtures, home, stack):
        self.home, self.data, self._stack = home, home / "data", stack
        self.facts = json.loads((fixtures / "facts.json").read_text())
        self.data.mkdir(mode=0o700)
        for file in (fixtures / "admin.token", fixtures / "secret.key", *fixtures.glob("pauses-*")):
            shutil.copy(file, self.data)
        broker = stack.enter_context(RedisServer(home / "redis"))
        self.redis = stack.enter_context(Redis(unix_socket_path=str(broker.socket)))
        self.queue = json.loads(self.facts["messages"][0])["properties"]["delivery_info"][
            "routing_key"
        ]
        self.redis.rpush(self.queue, *self.facts["messages"])
        self.env = {
            "PILOTHOUSE_DATA_DIR": self.data,
            "PILOTHOUSE_REDIS_URL": broker.url,
            "PILOTHOUSE_RETENTION": "3650d",
        }
        (packed,) = fixtures.glob("*.gz")
        content = gzip.decompress(packed.read_bytes())
        self.is_sqlite = fixtures.name == "sqlite"
        if self.is_sqlite:
            (self.data / "db.sqlite3").write_bytes(content)
            connection = sqlite3.connect(self.data / "db.sqlite3", timeout=30, isolation_level=None)
        else:
            url = stack.enter_context(PostgresServer(fsync="off")).url
            self.env["PILOTHOUSE_DATABASE_URL"] = url
            psql = [programs_folder() / "psql", "--set=ON_ERROR_STOP=1", url]
            subprocess.run(psql, input=content, check=True, stdout=subprocess.DEVNULL)
            connection = psycopg.connect(url, autocommit=True)
        self.sql = stack.enter_context(closing(connection)).execute

    def tables(self):
        """Every row of every table, as a dict."""
        names = self.sql(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
            if self.is_sqlite
            else "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        )
        tables = {}
        for (name,) in names.fetchall():
            rows = self.sql(f"SELECT * FROM {name}")
            columns = [column[0] for column in rows.description]
            tables[name] = [dict(zip(columns, row, strict=True)) for row in rows.fetchall()]
        return tables

    def queued_records(self, task):
        messages = (json.loads(message) for message in self.facts["messages"])
        arguments = (
            json.loads(unpacked(message["body"]))[0]
            for message in messages
            if message["headers"]["task"] == task
        )
        return [record for *_, payload in arguments for record in json.loads(payload)]

    def command(self, *arguments):
        return run_to_end(self.home / "commands", *arguments, env=self.env)

    def web(self):
        return self._stack.enter_context(Server(self.home, "run", "--role=web", env=self.env))

    def worker(self):
        """As the docs start one."""
        celery = PILOTHOUSE.with_name("celery")
        worker = Command(self.home / "worker", *WORKER.split(), env=self.env, executable=celery)
        return self._stack.enter_context(worker)


@pytest.fixture
def released(release, database, tmp_path):
    with ExitStack() as stack:
        yield Installation(Path(__file__).parent / "releases" / release / database, tmp_path, stack)


def is_within(old, new):
    """Whether all that `old` holds is in `new`, which may have more fields."""
    if isinstance(old, str) and old != new and old.startswith(("[", "{")):  # JSON, in SQLite
        return is_within(json.loads(old), json.loads(new))
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


def missing(old_rows, new_rows):
    return [old for old in old_rows if not any(is_within(old, new) for new in new_rows)]


def sign_in(web, password):
    with requests.Session() as visitor:
        visitor.trust_env = False
        page = visitor.get(f"{web.url}/login/").text
        form = {"username": "ada", "password": password}
        form["csrfmiddlewaretoken"] = re.search(r'token" value="(\w+)', page)[1]
        return visitor.post(f"{web.url}/login/", form, allow_redirects=False).status_code


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("database", DATABASES)
def test_the_migrations_keep_every_row_and_bring_it_up_to_date(released, release):
    """A migration takes seconds, so one serves all these checks."""
    released.sql(
        "DELETE FROM auth_group_permissions WHERE permission_id IN "
        "(SELECT id FROM auth_permission WHERE codename = 'pause_controller')"
    )
    before = released.tables()
    assert released.command("migrate").status == 0

    assert_every_row_survives(before, released.tables())
    assert_stored_json_has_todays_fields(released)
    assert_a_gap_would_start_at_the_last_heartbeat(released)
    assert_groups_gain_only_new_permissions(released)
    if released.is_sqlite and release == "bca92ec":
        assert_statistics_are_measured(released)


def assert_every_row_survives(before, after):
    before.pop("dashboard_signinfailure", None)  # Another test finds them as a count.
    clusters = {row["id"]: row for row in after["controllers_app_cluster"]}
    for row in after["controllers_app_operator"]:
        row["cluster"] = clusters.get(row["cluster_id"], {}).get("name")
        for fact in ("uid", "addresses", "names"):
            row[f"cluster_{fact}"] = row[f"reported_{fact}"]
        row["scraped_by_id"] = row["scrape_target_id"]  # No release's data has a scraped operator.
    for row in after["controllers_app_manager"]:
        row["home"] = row["data_folder"]
    after["controllers_app_feed"] = after["controllers_app_ingeststate"]
    after["controllers_app_inquiry"] = after["controllers_app_explainrequest"]
    after["controllers_app_reconciledobject"] = after["controllers_app_trackedobject"]
    for row in after["controllers_app_trackedobject"]:
        assert (row["judged_at"], row["updated_at"]) == (None, row["last_run_at"])
        assert bool(row["is_gone"]) == (row["rank"] > 1)
    for row in before["django_content_type"]:
        renamed = {"feed": "ingeststate", "inquiry": "explainrequest"}
        row["model"] = renamed.get(row["model"], row["model"])
    assert all(before[f"controllers_app_{name}"] for name in ("reconcile", "pause", "finding"))
    assert {name: lost for name in before if (lost := missing(before[name], after[name]))} == {}


def assert_stored_json_has_todays_fields(released):
    def decoded(table, column, shape):
        rows = released.sql(f"SELECT CAST({column} AS TEXT) FROM {table}").fetchall()
        return [decode(text, shape) for (text,) in rows]

    assert decoded("controllers_app_ingeststate", "snapshot", Snapshot)
    assert any(decoded("controllers_app_reconcile", "writes", list[Write]))
    watches = decoded("controllers_app_controller", "watches", list[WatchedKind])
    (handlers,) = decoded("webhooks_app_webhook", "handlers", list[HandlerInfo])
    # If these differed, the next deploy would list changes that nobody made.
    for registry in decoded("controllers_app_deploy", "registry", dict):
        assert [each["watches"] for each in registry["controllers"].values()] == watches
        (webhook,) = registry["webhooks"].values()
        assert webhook["handlers"] == [each | {"source": ""} for each in handlers]


def assert_a_gap_would_start_at_the_last_heartbeat(released):
    """With no `last_record_at`, the gap of a killed manager would start when the manager did."""
    rows = released.sql(
        "SELECT last_record_at, last_seen, first_led_at, diagnosing_since "
        "FROM controllers_app_ingeststate JOIN controllers_app_manager ON id = manager_id"
    ).fetchall()
    assert rows
    for last_record_at, last_seen, first_led_at, diagnosing_since in rows:
        assert (last_record_at, first_led_at) == (last_seen, diagnosing_since)


def assert_groups_gain_only_new_permissions(released):
    held = released.sql(
        "SELECT codename FROM auth_permission JOIN auth_group_permissions "
        "ON permission_id = auth_permission.id WHERE codename NOT LIKE 'view%'"
    )
    assert {codename for (codename,) in held} == {
        "resume_controller",
        "reconcile_controller",
        "acknowledge_finding",
        "forget_controller",
    }


def assert_statistics_are_measured(released):
    """The release bca92ec told SQLite's planner that each table had a million rows."""
    for table in ("controllers_app_reconcile", "webhooks_app_admission"):
        # A partial index counts only its own rows.
        ((most,),) = released.sql(
            "SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = ?", [table]
        )
        assert most == len(released.tables()[table])


@pytest.mark.parametrize("release", ["bca92ec"])
@pytest.mark.parametrize("database", DATABASES)
def test_failed_sign_ins_still_count_after_the_migrations(released):
    released.sql("UPDATE dashboard_signinfailure SET at = CURRENT_TIMESTAMP")
    assert sign_in(released.web().serving(), PASSWORD) == 429


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("database", DATABASES)
def test_a_worker_waits_for_the_migrations_and_then_stores_the_old_batches(released):
    for table in {"dashboard_signinfailure", "sign_in_attempts"} & released.tables().keys():
        released.sql(f"DELETE FROM {table}")  # The failed sign-ins would lock the user out.
    released.redis.rpush(queue_name(VERSION + 1), released.facts["messages"][0])
    before = released.tables()
    worker = released.worker()
    eventually(lambda: "Waiting for the database to be migrated" in worker.output, timeout=60)
    assert released.tables() == before

    web = released.web().serving()
    for path, rows in released.facts["api"].items():
        if path != "pauses/":  # Their state depends on whether a manager is alive.
            assert missing(rows, web.results(path)) == []
    assert [row["name"] for row in web.results("reconciles/", q='"GRÜßE from early-b"')] == [
        "early-broken"
    ]
    for deploy in web.results("deploys/"):
        assert (deploy["wrote"], deploy["after"]["health"]) == (None, None)
    changed = {
        (row["id"], write["kind"])
        for row in web.results("reconciles/")
        for write in row["writes"]
        if write["changed"] and write["kind"] != "Event" and row["name"].startswith("early")
    }
    assert changed
    for pk, kind in changed:
        assert pk in [row["id"] for row in web.results("reconciles/", wrote=kind)]
    assert "early-refused" in [row["name"] for row in web.results("admissions/", q='"not this"')]
    (pause,), (kept,) = released.facts["api"]["pauses/"], web.results("pauses/")
    assert (kept["id"], kept["reason"], kept["namespace"]) == (pause["id"], "Grüße", "frozen")
    ran = {(row["controller"], row["name"]) for row in released.facts["api"]["reconciles/"]}
    assert ran <= {(row["controller"], row["name"]) for row in web.results("objects/")}
    viewer = released.facts["viewer_token"]
    assert web.request("GET", "pauses/", token=viewer).status_code == 200
    assert web.request("DELETE", f"pauses/{pause['id']}/", token=viewer).status_code == 403
    assert sign_in(web, PASSWORD) == 302

    eventually(lambda: not released.redis.exists(released.queue, "unacked"))
    for name in ("reconciles", "admissions"):
        queued = [each["name"] for each in released.queued_records(f"pilothouse.store_{name}")]
        stored = [row["name"] for row in web.results(f"{name}/") if row["name"].startswith("late")]
        assert sorted(stored) == sorted(queued) != []
    assert released.tables()["controllers_app_setasidebatch"] == []
    assert "Cannot read" not in worker.output
    assert released.redis.llen(queue_name(VERSION + 1)) == 1  # It waits for a newer worker.


@pytest.mark.parametrize("release", ["d971b0f"])
@pytest.mark.parametrize("database", DATABASES)
def test_a_process_with_no_manager_that_meets_a_newer_schema_says_so_and_stops(released):
    web = released.web().serving()
    released.sql(
        "INSERT INTO django_migrations (app, name, applied) "
        "VALUES ('controllers_app', '9999_from_the_future', CURRENT_TIMESTAMP)"
    )
    assert web.wait() == 1
    before = released.tables()

    worker = released.worker()
    refused = [released.command(*words) for words in (["token"], ["migrate"])]
    for each in (web, released.web(), worker, *refused):
        assert (each.wait(), NEWER in each.stderr, "Traceback" in each.stderr) == (1, True, False)
    assert released.tables() == before
    assert released.redis.llen(released.queue) == len(released.facts["messages"])
