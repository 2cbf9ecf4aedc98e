import asyncio
import threading

from dashboard.hosting.database import Database
from dashboard.hosting.readiness import require_current_schema
from pilothouse.local.data_folder import DataFolder
from pilothouse.testing import eventually


def status_of(database, path):
    sent = []

    async def send(message):
        sent.append(message)

    async def view(scope, receive, send):
        await send({"status": 200})

    asyncio.run(require_current_schema(database, view)({"type": "http", "path": path}, None, send))
    return sent[0]["status"]


def test_requests_are_refused_while_a_long_migration_runs(tmp_path, monkeypatch):
    migrated = threading.Event()
    monkeypatch.setattr("dashboard.hosting.database.prepare", lambda *_, **__: migrated.wait(60))
    database = Database(DataFolder(tmp_path), with_admin=False, beside_manager=False)
    threading.Thread(target=database._try_preparing).start()
    try:
        assert status_of(database, "/api/v1/reconciles/") == 503
    finally:
        migrated.set()
    eventually(lambda: status_of(database, "/api/v1/reconciles/") == 200)
