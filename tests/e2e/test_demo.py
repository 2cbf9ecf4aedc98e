import re

import pytest

from controllers_app.finding_codes import CHECKED
from pilothouse.testing import eventually
from tests.support.command import EXAMPLES, Server, closed_port, run_to_end

pytestmark = pytest.mark.drill


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    users_own = {
        "PILOTHOUSE_DATABASE_URL": f"sqlite:///{home}/production.sqlite3",
        "PILOTHOUSE_REDIS_URL": f"redis://127.0.0.1:{closed_port()}",
    }
    with Server(home, "demo", migrates=True, env=users_own).serving() as demo:
        yield demo
        assert demo.stop() == 0
        assert demo.stderr == ""


def test_in_its_first_minute_only_the_broken_controllers_raise_findings(demo):
    """First in this file, so that the minute is the demo's first."""

    def found(**filters):
        rows = (row for row in demo.results("findings/", **filters) if row["code"] not in CHECKED)
        return {(row["code"], row["name"], *row["paths"], *row["controllers"]) for row in rows}

    loop = ("hot-loop", "restless", "status.lastChecked", "broken-hot-loop")
    fighters = ("broken-field-fight-blue", "broken-field-fight-red")
    broken = {
        loop,
        ("field-fight", "contested", "status.color", *fighters),
        ("failing", "hungry", "broken-failing"),
    }
    eventually(lambda: found(resolved="false") >= broken, timeout=60)
    for row in demo.results("findings/", code="hot-loop,field-fight,failing"):
        assert demo.request("GET", row["runs"].removeprefix(demo.url)).json()["results"]

    demo.kubectl("patch", "gremlin", "restless", "--type=merge", '-p={"spec":{"mended":true}}')
    eventually(lambda: loop in found(resolved="true"))
    assert found() == broken
    codes = {row["code"] for row in demo.results("findings/", resolved="false")}
    assert codes & CHECKED.keys() - {"canary"} == {"conflict"}


def test_the_bad_deploy_is_stopped_by_its_canary_and_a_plan_shows_the_rest(demo):
    def finding():
        rows = demo.results("findings/", code="canary", resolved="false")
        return rows and "3 Deployments changed" in rows[0]["message"] and rows[0]

    assert "which restarts their Pods" in eventually(finding, timeout=60)["message"]
    bad, first = demo.results("deploys/", operator="sites")
    assert (bad["revision"], first["revision"]) == ("v2", "v1")
    assert ("Deployment", 3) in [(group["kind"], group["count"]) for group in bad["wrote"]]

    arguments = "plan", EXAMPLES / "sites" / "v2.py", "--local-cluster", "--data-dir", demo.data
    planned = run_to_end(demo.home / "commands", *arguments)
    assert (planned.status, "5 Deployments would change" in planned.stdout) == (3, True)


def test_every_example_runs_and_every_controller_has_something_to_do(demo):
    def all_at_work():
        controllers = demo.results("controllers/", operator="demo")
        handlers = [handler for row in demo.results("webhooks/") for handler in row["handlers"]]
        sources = [row["source"] for row in controllers + handlers]
        examples = {each.parent.name for each in EXAMPLES.glob("*/samples.yaml")}
        assert {re.search(r"examples/(\w+)/", source)[1] for source in sources} == examples
        assert {controller["state"] for controller in controllers} == {"running"}
        return all(demo.results("reconciles/", controller=c["name"]) for c in controllers)

    eventually(all_at_work, timeout=120)


def test_the_traffic_edits_creates_deletes_and_is_refused(demo):
    def triggers():
        return [trigger for run in demo.results("reconciles/") for trigger in run["triggers"]]

    by_user = {("updated", "demo-user"), ("created", "demo-user")}
    eventually(lambda: by_user <= {(t["type"], t["writer"]) for t in triggers()})
    eventually(lambda: "deleted" in {trigger["type"] for trigger in triggers()})
    eventually(lambda: {row["allowed"] for row in demo.results("admissions/")} == {True, False})


def test_kubernetes_own_deployment_controller_is_observed_and_scraped(demo):
    eventually(
        lambda: demo.results("changes/", kind="ReplicaSet", writer="kube-controller-manager")
    )
    eventually(
        lambda: demo.results("controllers/", operator="kube-controller-manager", name="deployment")
    )


def test_the_users_database_and_redis_are_left_alone(demo):
    assert not (demo.home / "production.sqlite3").exists()
    assert demo.child("redis-server")
