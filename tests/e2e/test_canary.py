"""A canary under the real command, with a worker, through a kill."""

import signal

import pytest

from pilothouse import Kind
from pilothouse.testing import eventually
from tests.support.command import Server
from tests.support.receivers import Webhook

pytestmark = pytest.mark.drill

ConfigMap, Secret = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
OPERATOR = """
import asyncio, os
from pilothouse import Kind

ConfigMap, Secret = Kind("v1", "ConfigMap"), Kind("v1", "Secret")

async def reconcile(request, client):
    if int(request.name) >= int(os.environ["WORKING"]):
        await asyncio.Event().wait()
    await client.apply(Secret.new(request.name, request.namespace, labels={"tier": "new"}))

def setup(manager):
    manager.add_controller("site", reconcile, kind=ConfigMap, labels="app=shop", workers=40)
"""


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver


def test_the_count_survives_a_kill_and_all_that_was_written_is_shown(cluster, tmp_path, webhook):
    (tmp_path / "shop.py").write_text(OPERATOR)
    for name in map(str, range(40)):
        cluster.client.create(ConfigMap.new(name, labels={"app": "shop"}))
        cluster.client.create(Secret.new(name, labels={"tier": "old"}))

    def run(working):
        arguments = "run", "shop.py", "--canary=5", "-n", cluster.namespace
        env = {"WORKING": working, "PILOTHOUSE_NOTIFY": webhook.url}
        return Server(tmp_path, *arguments, kubeconfig=cluster.kubeconfig, env=env).serving()

    def changed():
        return len(cluster.client.list(Secret, cluster.namespace, labels={"tier": "new"}))

    def wrote(server):
        return [[group["count"] for group in each["wrote"]] for each in server.results("deploys/")]

    with run(working=3) as server:
        eventually(lambda: wrote(server) == [[3]])
        server.stop(signal.SIGKILL)

    with run(working=40) as server:
        eventually(lambda: [each["state"] for each in server.results("pauses/")] == ["paused"])
        assert changed() == 5

        def messages():
            return [each["message"] for each in server.results("findings/", code="canary")]

        eventually(lambda: "5 Secrets changed in metadata.labels.tier" in "".join(messages()))
        eventually(lambda: "History has a gap" in "".join(messages()))
        eventually(lambda: "Canary pause of" in str(webhook.received), timeout=60)

        server.manage("resume", "site", "--by=canary")
        eventually(lambda: wrote(server) == [[40]])
        assert changed() == 40
        eventually(lambda: not server.results("findings/", code="canary", resolved="false"))
