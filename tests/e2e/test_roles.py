"""Web, worker and two managers as separate processes, started at once on an empty database."""

from contextlib import ExitStack

import pytest

from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support.command import Server

TOKEN = "a-token-that-every-replica-is-given"

OPERATOR = """
from pilothouse import Kind

async def reconcile(request, client): ...

def setup(manager):
    manager.add_controller("namespaces", reconcile, kind=Kind("v1", "Namespace"))
"""


@pytest.mark.drill
def test_the_roles_work_together_and_the_standby_takes_over(tmp_path, control_plane):
    (tmp_path / "idle.py").write_text(OPERATOR)
    with ExitStack() as stack:
        env = {
            "PILOTHOUSE_DATABASE_URL": f"sqlite:///{tmp_path}/shared.sqlite3",
            "PILOTHOUSE_REDIS_URL": stack.enter_context(RedisServer(tmp_path / "redis")).url,
            "PILOTHOUSE_SECRET_KEY": "shared" * 10,
            "PILOTHOUSE_ADMIN_TOKEN": TOKEN,
        }

        def start(folder, role, *arguments, **options):
            server = Server(
                tmp_path / folder, "run", "--role", role, *arguments, env=env, **options
            )
            return stack.enter_context(server)

        replica = (tmp_path / "idle.py", "--name", "roles", "--leader-elect")
        web, worker = start("web", "web"), start("worker", "worker")
        managers = [
            start(n, "manager", *replica, kubeconfig=control_plane.kubeconfig) for n in "ab"
        ]
        for server in (web, worker, *managers):
            server.serving()
        web.token = TOKEN
        assert [server.url for server in (worker, *managers)] == [None] * 3
        assert [server.processes() for server in (web, *managers)] == [[]] * 3

        def leaders():
            return [row["identity"] for row in web.results("managers/") if row["leader"]]

        eventually(lambda: web.results("reconciles/", name="default"))
        (first,) = eventually(leaders)
        (leader,) = [server for server in managers if "Leading, with the Lease" in server.stderr]
        assert leader.stop() == 0
        eventually(lambda: leaders() not in ([], [first]))
        eventually(lambda: len(web.results("reconciles/", name="default")) == 2)
