"""What the web pod's readiness probe says while a release is being rolled out."""

import psycopg
import pytest

from dashboard.hosting.database import MIGRATION_LOCK
from tests.drills.waiting import until
from tests.support.command import Server, run_to_end
from tests.support.postgres import PostgresServer


@pytest.mark.drill
def test_the_web_role_is_not_ready_while_another_process_is_migrating(tmp_path):
    with (
        PostgresServer(fsync="off") as postgres,
        psycopg.connect(postgres.url, autocommit=True) as migrating,
    ):
        env = {"PILOTHOUSE_DATABASE_URL": postgres.url}
        for target in (["auth"], ["controllers_app", "0001"]):
            earlier = run_to_end(tmp_path / "earlier", "migrate", *target, env=env)
            assert earlier.status == 0, earlier.output
        migrating.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])

        with Server(tmp_path, "run", "--role=web", env=env).serving(prepared=False) as web:
            assert web.request("GET", "/healthz", token=None).status_code == 503
            assert web.is_preparing()

            migrating.close()
            until(lambda: web.request("GET", "/healthz", token=None).ok)
            assert web.results("controllers/") == []
