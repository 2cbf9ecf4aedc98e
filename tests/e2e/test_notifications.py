"""Two real Celery workers announce a manager that has been killed, and its return."""

import signal
import sqlite3
from contextlib import ExitStack, closing, suppress

import pytest

from pilothouse.local.redis import RedisServer
from pilothouse.testing import eventually
from tests.support.command import Server
from tests.support.receivers import SECRET, Webhook, mail_server

OPERATOR = """
from pilothouse import Kind

async def reconcile(request, client): ...

def setup(manager):
    manager.add_controller("namespaces", reconcile, kind=Kind("v1", "Namespace"))
"""


def has_history(path):
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT 1 FROM controllers_app_reconcile").fetchone()


@pytest.mark.drill
@pytest.mark.timeout(300)
def test_a_killed_manager_is_announced_once_and_so_is_its_return(tmp_path, control_plane):
    (tmp_path / "idle.py").write_text(OPERATOR)
    with ExitStack() as stack:
        webhook, mailbox = stack.enter_context(Webhook()), stack.enter_context(mail_server())
        env = {
            "PILOTHOUSE_DATABASE_URL": f"sqlite:///{tmp_path}/shared.sqlite3",
            "PILOTHOUSE_REDIS_URL": stack.enter_context(RedisServer(tmp_path / "redis")).url,
            "PILOTHOUSE_PUBLIC_URL": "https://pilothouse.example.com",
            "PILOTHOUSE_NOTIFY": f"{webhook.url} {mailbox.url}",
        }

        def start(folder, *arguments, **options):
            server = Server(tmp_path / folder, "run", *arguments, env=env, **options)
            return stack.enter_context(server)

        def start_manager():
            arguments = "--role", "manager", tmp_path / "idle.py", "--name", "shop"
            return start("manager", *arguments, kubeconfig=control_plane.kubeconfig).serving()

        workers = [start(name, "--role", "worker", "--log-level", "debug") for name in "ab"]
        manager = start_manager()
        for worker in workers:
            worker.serving()
        eventually(lambda: has_history(tmp_path / "shared.sqlite3"), timeout=60)

        manager.stop(signal.SIGKILL)
        (opening,) = eventually(lambda: webhook.received, timeout=60)
        assert opening["title"].startswith("Error: Manager silent (shop")
        assert "Operator shop" in opening["message"]
        assert "https://pilothouse.example.com/findings/" in opening["message"]

        # A worker that is stopped now has yet to record the delivery.
        for worker in workers:
            worker.process.terminate()
        assert [worker.wait() for worker in workers] == [0, 0]
        workers.append(start("a", "--role", "worker"))
        start_manager()
        eventually(lambda: len(webhook.received) > 1 and len(mailbox.received) > 1, timeout=60)
        assert webhook.titles == [opening["title"], opening["title"].replace("Error", "Resolved")]
        assert "could not be delivered" not in webhook.received[1]["message"]
        assert [mail["Subject"] for mail in mailbox.received] == webhook.titles
    assert SECRET not in "".join(server.output for server in (manager, *workers))
    assert SECRET.encode() not in (tmp_path / "shared.sqlite3").read_bytes()
