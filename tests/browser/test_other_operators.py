"""A kopf operator and kube-controller-manager, neither written with any thought of us."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from pilothouse import Kind
from pilothouse.cli.startup import local_config
from pilothouse.client.blocking import connect
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.data_folder import DataFolder
from pilothouse.local.workload_controllers import WorkloadControllers
from pilothouse.testing import eventually
from tests.support import fast_clock
from tests.support.browser import follow
from tests.support.command import EXAMPLES, Server
from tests.support.findings import repeatedly

pytestmark = pytest.mark.drill

Deployment = Kind("apps/v1", "Deployment")


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    home, example = tmp_path_factory.mktemp("others"), EXAMPLES / "greeting"
    local_config(folder := DataFolder(home / "data"))
    workloads = WorkloadControllers(folder.cluster)
    with Server(
        *(home, "run", example / "handlers.py", fast_clock.__file__),
        *("--local-cluster", "--apply", example),
        *("--observe", "apps/v1/Deployment", "--observe", "rs"),
        *("--scrape", f"kube={workloads.metrics_url}", "--scrape-ca", workloads.ca_file),
        *("--scrape-token-file", workloads.token_file),
    ).serving() as running:
        running.workloads = workloads.process()
        running.workloads.start()
        yield running
        running.workloads.stop(grace=0)


@pytest.fixture(scope="module")
def deployment(server):
    labels = {"app": "web"}
    pod = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    }
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}
    server.apply(deployment := Deployment.new("web", "default", spec=spec))
    return deployment


def test_a_kopf_operator_is_seen_explained_and_paused(page, server):
    def reword(text, check=True):
        patch = f'-p={{"spec":{{"text":"{text}"}}}}'
        return server.kubectl("patch", "greeting", "welcome", "--type=merge", patch, check=check)

    eventually(lambda: server.get("configmap", "welcome"))
    eventually(lambda: server.results("admissions/"))
    assert "needs a text" in reword("", check=False).stderr
    page.goto("/webhooks/")
    expect(page.locator("#recent")).to_contain_text(re.compile("denied.*/has_text", re.S))

    page.goto("/controllers/")
    follow(page.get_by_role("link", name="greetings", exact=True))
    for handler in ("create", "update", "timer", "daemon", "delete"):
        expect(page.locator("#handlers")).to_contain_text(
            re.compile(rf"{handler}\s+\S+\s+\S*handlers.py:\d+")
        )
    expect(page.get_by_role("button", name="Reconcile")).to_have_count(0)
    follow(
        page.locator("#recent li", has_text="publish").get_by_role("link", name="default/welcome")
    )
    expect(page.locator("li", has_text="data.text")).to_contain_text("ConfigMap")
    expect(page.get_by_text("is not recorded")).to_be_visible()

    follow(page.get_by_role("link", name="Object timeline"))
    server.kubectl("label", "greeting", "welcome", "mood=bright")
    expect(page.locator("#answers")).to_contain_text("kubectl-label changed metadata.labels.mood")
    page.get_by_role("button", name="Pause").click()
    page.get_by_label("Reason").fill("A migration")
    page.keyboard.press("Enter")
    eventually(lambda: [each["state"] for each in server.results("pauses/")] == ["paused"])
    reword("Good evening")
    expect(page.locator("#answers")).to_contain_text("A run has been queued behind it")
    assert server.get("configmap", "welcome")["data"] == {"text": "Hello there"}
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#timeline")).to_contain_text("spec.text changed by kubectl-patch")
    expect(page.locator("#answers")).to_contain_text("Daemons that are running: attend")
    assert server.get("configmap", "welcome")["data"] == {"text": "Good evening"}


def test_a_go_controllers_writes_are_named_and_its_children_linked(page, server, deployment):
    def changes(**filters):
        return server.results("changes/", writer="kube-controller-manager", **filters)

    (made,) = eventually(lambda: changes(kind="ReplicaSet", type="created"))
    assert (made["owner"]["kind"], made["owner"]["name"]) == ("Deployment", "web")
    eventually(lambda: changes(q="kind:deployment status.observedGeneration"))
    assert made["name"] in server.request("GET", "changes/export.csv").text
    assert "has reported on the latest spec" in server.manage("why", "deploy/web")

    page.goto("/find/?q=web")
    expect(page.locator("#observation")).to_contain_text("runs elsewhere")
    expect(page.locator("#timeline")).to_contain_text("by kube-controller-manager")
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)
    follow(page.locator("#children").get_by_role("link", name=made["name"]))
    expect(page.locator("#observation").get_by_role("link")).to_have_text("Deployment default/web")


def test_a_fight_with_the_go_controller_is_found(server, deployment):
    (made, *_) = eventually(lambda: server.results("changes/", kind="ReplicaSet"))
    replicas = Kind("apps/v1", "ReplicaSet").new(made["name"], "default")
    with (
        connect(ClusterConfig.load(server.kubeconfig), "scaler") as scaler,
        repeatedly(lambda: scaler.patch_status(replicas, {"replicas": 7})),
    ):
        (fight, *_) = eventually(
            lambda: server.results("findings/", code="field-fight", kind="ReplicaSet")
        )
    assert (fight["writers"], fight["paths"]) == (
        ["kube-controller-manager", "scaler"],
        ["status.replicas"],
    )


def test_its_queues_are_scraped_and_cannot_be_paused(page, server, deployment):
    def scraped():
        found = server.results("controllers/", operator="kube", name="deployment")
        return found[0] if found else {"metrics": None, "state": ""}

    eventually(lambda: (scraped()["metrics"] or {}).get("total"))
    row = scraped()
    assert (row["source"], row["scraped"], row["metrics"]["errors"]) == (None, True, None)
    for path, body in (
        ("pauses/", {"controller": row["id"], "reason": "x"}),
        (f"controllers/{row['id']}/reconcile/", {}),
    ):
        refusal = server.request("POST", path, json=body)
        assert (refusal.status_code, "runs elsewhere" in refusal.text) == (409, True)

    page.set_viewport_size({"width": 390, "height": 844})
    (kopf,) = server.results("controllers/", name="greetings")
    for url in (
        "/",
        "/controllers/",
        "/history/changes/",
        *(f"/controllers/{c['id']}/" for c in (kopf, row)),
    ):
        page.goto(url)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, url
        faults = Axe().run(page).response["violations"]
        assert [each["id"] for each in faults if each["impact"] in ("serious", "critical")] == [], (
            url
        )
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)

    server.workloads.stop(grace=0)
    expect(page.locator("#why")).to_contain_text("connection refused")
    assert scraped()["state"] == "offline"
    eventually(lambda: "Unreadable metrics of kube" in server.request("GET", "status/").text)
