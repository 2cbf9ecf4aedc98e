from pathlib import Path

from pilothouse import Kind
from pilothouse.kopf import handlers
from pilothouse.testing import eventually

HERE = Path(__file__).parent
Greeting, ConfigMap = Kind("example.com/v1", "Greeting"), Kind("v1", "ConfigMap")


def test_a_greeting_is_published_reworded_checked_and_let_go(cluster):
    def allow(manager):
        manager.allow(ConfigMap, "create", "patch")

    cluster.apply(HERE / "crd.yaml")
    client = cluster.client
    greeting = client.create(Greeting.new("a", spec={"text": "Hello"}))
    cluster.run(handlers(HERE / "handlers.py"), allow, restricted=True)
    cluster.settle()
    assert client.get(Greeting, "a")["status"]["publish"] == {"configMap": "a"}

    # kopf's own server refuses this patch, once the API server has learnt of the webhook.
    dry_run = (
        "patch",
        "greeting",
        "a",
        "--type=merge",
        "--dry-run=server",
        '-p={"spec":{"text":""}}',
    )
    eventually(lambda: "needs a text" in cluster.kubectl(*dry_run).stderr)
    assert [each["denied"] for each in cluster.admissions if not each["allowed"]] == [True]

    client.patch(greeting, {"spec": {"text": "Good evening"}})
    cluster.settle()
    assert client.get(ConfigMap, "a")["data"] == {"text": "Good evening"}
    assert cluster.explain(greeting)["health"] == "healthy"
    assert cluster.findings == []

    client.delete(greeting)
    eventually(lambda: client.list(Greeting, cluster.namespace) == [])
    cluster.settle()
