import pytest

from dashboard.hosting.database import Database
from pilothouse.local.data_folder import DataFolder
from tests.support.things import NoErrors


def test_a_migration_that_fails_with_a_false_exception_is_reported(tmp_path, monkeypatch):
    def fail(*_, **__):
        raise NoErrors

    monkeypatch.setattr("dashboard.hosting.database.prepare", fail)
    database = Database(DataFolder(tmp_path), with_admin=False, beside_manager=False)
    database._run()
    with pytest.raises(NoErrors):
        database.check()
