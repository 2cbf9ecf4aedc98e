"""A start that would never read the operator's pauses is refused."""

import gzip
import sqlite3
from argparse import Namespace
from contextlib import closing
from functools import partial
from types import SimpleNamespace

import pytest

from pilothouse import Kind, Manager
from pilothouse.cli.pause_check import refuse_unread_pauses
from pilothouse.cli.startup import Operator
from pilothouse.inputs.errors import StartupError
from pilothouse.local.data_folder import DataFolder
from pilothouse.runtime import Options
from tests.support.command import REPOSITORY

SERVER = "https://prod.example.com"
# It has one pause, on the controller shelf of the operator shop.
RELEASED = REPOSITORY / "tests/upgrade/releases/bca92ec/sqlite/db.sqlite3.gz"
COPY = """[{"controller": "shelf", "namespace": "frozen", "name": "", "reason": "why",
"by": "root (terminal)", "created_at": "2026-12-29T03:11:05.028487Z", "expires_at": null}]"""


@pytest.fixture
def default(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.delenv("PILOTHOUSE_DATA_DIR", raising=False)
    return DataFolder.for_server(SERVER)


def with_a_pause(folder):
    folder.create()
    folder.database.write_bytes(gzip.decompress(RELEASED.read_bytes()))
    return folder


def refusal(own=None, *, operator="shop", controller="shelf", server=SERVER, **options):
    manager = Manager(operator)
    manager.add_controller(controller, lambda request, client: None, kind=Kind("v1", "ConfigMap"))
    planned = Operator(manager, SimpleNamespace(server=server), partial(Options))
    try:
        refuse_unread_pauses(planned, Namespace(**{"name": None, "data_dir": None} | options), own)
    except StartupError as error:
        return str(error)
    return None


def test_with_no_dashboard_it_names_the_pauses_and_how_to_lift_them(default):
    with_a_pause(default)
    assert refusal().splitlines() == [
        "The operator shop has pauses that would not hold in this run:",
        "  shelf, for namespace frozen, by root (terminal): 'Grüße'",
        f"To keep them, run it without --no-dashboard and with --data-dir {default.path}. "
        "To lift them:",
        f"  pilothouse resume shelf --all --operator shop --data-dir {default.path}",
    ]
    assert refusal(default) is None
    assert refusal(server="https://staging.example.com") is None
    assert refusal(operator="other", controller="other") is None


@pytest.mark.parametrize("column", ["ended_at", "expires_at"])
def test_a_pause_that_is_over_refuses_nothing_though_its_copy_remains(default, column):
    with_a_pause(default).pause_copy("shop").write_text(COPY)
    with closing(sqlite3.connect(default.database)) as database, database:
        database.execute(f"UPDATE controllers_app_pause SET {column} = '2020-01-01 00:00:00'")
    assert refusal() is None


@pytest.mark.parametrize("database", [None, b"damaged" * 1000], ids=["missing", "damaged"])
def test_a_pause_that_is_only_in_the_copy_is_lifted_by_deleting_that(default, database):
    default.create()
    default.pause_copy("shop").write_text(COPY)
    if database:
        default.database.write_bytes(database)
    assert refusal().endswith(f"  rm {default.pause_copy('shop')}")


def test_leaving_out_the_data_folder_of_the_last_run_is_refused(default, tmp_path):
    earlier = with_a_pause(DataFolder(tmp_path / "earlier"))
    earlier.remember_use(SERVER, "shop")
    assert f"run it with --data-dir {earlier.path}." in refusal(default)
    assert "--no-dashboard" in refusal()
    assert refusal(DataFolder(tmp_path / "new"), data_dir=tmp_path / "new") is None


def test_renaming_the_operators_file_is_refused(default):
    with_a_pause(default)
    assert "run it with --name shop." in refusal(default, operator="store")
    assert refusal(default, operator="store", name="store") is None
