"""Every Python block in the docs runs against the API server, and does what its page says.

The scenarios come first, and the two tests that run them last.
"""

import inspect
import re

import pytest

from pilothouse import ApiError, Kind, set_controller_reference
from pilothouse.testing import assert_round_trip, eventually
from tests.support.docs import (
    PAGES,
    ROOT,
    TUTORIAL,
    Code,
    blocks,
    name_of,
    python_blocks,
    tutorial_files,
)
from tests.support.manifests import manager_of, of_kind, render
from tests.support.scripts import Script

Site = Kind("example.com/v1", "Site")
Widget = Kind("example.com/v1", "Widget")
ConfigMap, Secret = Kind("v1", "ConfigMap"), Kind("v1", "Secret")

SCENARIOS = {}


def scenario(page):
    def register(function):
        SCENARIOS.setdefault(ROOT / "docs" / page, []).append(function)
        return function

    return register


def start(cluster, module, name, *, allow_failures=False, **spec):
    """Run a block's operator under its generated role, and give it a Site."""
    cluster.run(module.setup, restricted=True)
    site = cluster.client.create(Site.new(name, spec=spec))
    cluster.settle(allow_failures=allow_failures)
    return site


def change(cluster, obj, **patch):
    cluster.client.patch(obj, patch)
    cluster.settle()


def last_outcome(cluster):
    cluster.settle()
    return cluster.reconciles[-1]["outcome"]


@scenario("controllers.md")
def a_site_is_published(code, cluster):
    start(cluster, code["Writing a controller"], "first", text="Hello")

    assert cluster.client.get(ConfigMap, "first")["data"] == {"index.html": "Hello"}
    (ready,) = cluster.client.get(Site, "first")["status"]["conditions"]
    assert (ready["type"], ready["status"]) == ("Ready", "True")


@scenario("controllers.md")
def outcomes_are_as_in_the_table(code, cluster):
    site = start(cluster, code["Outcomes"], "outcomes", allow_failures=True, text="")
    assert cluster.reconciles[-1]["outcome"] == "terminal"

    change(cluster, site, spec={"tlsSecret": "issued-late"})
    assert last_outcome(cluster) == "error"

    cluster.client.create(Secret.new("issued-late"))
    change(cluster, site, spec={"text": "changed"})
    assert last_outcome(cluster) == "requeue"


@scenario("controllers.md")
def a_labelled_secret_runs_the_sites_that_use_it(code, cluster):
    start(cluster, code["Watches"], "watches", tlsSecret="watched")
    secret = cluster.client.create(Secret.new("watched"))
    assert last_outcome(cluster) == "error"

    change(cluster, secret, metadata={"labels": {"example.com/tls": "true"}})
    assert last_outcome(cluster) == "requeue"


@scenario("controllers.md")
def a_filter_passes_labels_and_not_annotations(code, cluster):
    site = start(cluster, code["Filters"], "filters", text="Hello")
    cluster.reconciles.clear()

    change(cluster, site, metadata={"annotations": {"a": "b"}})
    assert cluster.reconciles == []
    change(cluster, site, metadata={"labels": {"a": "b"}})
    assert last_outcome(cluster) == "success"


@scenario("controllers.md")
def a_finalizer_cleans_up_in_another_namespace(code, cluster):
    def is_listed():
        names = [each["metadata"]["name"] for each in cluster.client.list(ConfigMap, "kube-public")]
        return f"{cluster.namespace}.finalizers" in names

    site = start(cluster, code["Cleaning up"], "finalizers")
    assert is_listed()

    cluster.client.delete(site)
    assert last_outcome(cluster) == "gone"
    assert not is_listed()


@scenario("controllers.md")
def a_limited_controller_runs(code, cluster):
    start(cluster, code["Backoff and rate"], "limited", text="Hello")
    assert last_outcome(cluster) == "success"


@scenario("controllers.md")
def a_plain_function_reconciles(code, cluster):
    start(cluster, code["Plain functions"], "plain", text="two words")
    assert cluster.client.get(Site, "plain")["status"] == {"words": 2}


@scenario("controllers.md")
def a_lifespan_opens_what_a_check_asks_about(code, cluster):
    cluster.run(code["Lifespans and checks"].setup)
    eventually(lambda: cluster._threads[0].snapshot()["checks"][0]["passing"])


@scenario("controllers.md")
def a_gate_turns_on_a_runnable(code, cluster):
    cluster.client.create(Site.new("counted"))
    setup = code["Runnables and feature gates"].setup
    assert manager_of(setup).registry.runnables == []

    cluster.run(setup, feature_gates={"Census": True}, restricted=True)

    census = eventually(lambda: cluster.client.get(ConfigMap, "site-census", "kube-public"))
    assert census["data"] == {"sites": "1"}
    eventually(lambda: not code.unrun, what="the runnable going to sleep")


@scenario("caches.md")
def an_index_finds_the_public_sites_with_one_host(code, cluster):
    cluster.client.create(Site.new("private", spec={}))
    cluster.client.create(Site.new("first", spec={"host": "a.example.com"}))
    start(cluster, code["Caches and indexes"], "second", host="a.example.com")

    assert cluster.client.get(Site, "second")["status"]["conditions"][0]["status"] == "True"
    assert {run["name"] for run in cluster.reconciles} == {"first", "second"}


@scenario("types.md")
def a_page_is_counted(code, cluster):
    module = code["Typed kinds"]
    cluster.run(module.setup, restricted=True)
    cluster.client.create(module.Page.new("home", spec={"text": "two words"}))
    cluster.settle()

    assert cluster.client.get(module.Page, "home").status.words == 2


@scenario("versions.md")
def an_annotation_keeps_what_the_old_version_cannot_hold(code, cluster):
    module = code["Versions"]
    assert_round_trip(module.setup, timer := module.Timer.new("egg", spec={"seconds": 90}))
    cluster.run(module.setup, restricted=True)
    cluster.client.create(timer)

    old = cluster.client.get(module.OldTimer, "egg")
    old.spec.minutes += 1
    cluster.client.update(old)

    assert cluster.client.get(module.Timer, "egg").spec.seconds == 150


@scenario("client.md")
def a_removed_page_is_pruned(code, cluster):
    site = start(cluster, code["The client"], "blog", pages={"home": "Hello", "about": "Us"})

    change(cluster, site, spec={"pages": {"about": None}})

    (child,) = cluster.client.list(ConfigMap, owner=site)
    assert child["data"] == {"text": "Hello"}
    assert cluster.client.get(Site, "blog")["status"] == {"pages": 1}


@scenario("client.md")
def a_second_cluster_is_asked(code, cluster):
    data = {"kubeconfig": cluster.kubeconfig.read_text()}
    cluster.client.create(Secret.new("access", stringData=data))

    start(cluster, code["A second cluster"], "remote", kubeconfigSecret="access")

    version = cluster.client.request("GET", "/version")["gitVersion"]
    assert cluster.client.get(Site, "remote")["status"] == {"remoteVersion": version}


@scenario("webhooks.md")
def kubectl_prints_what_is_shown(code, cluster):
    site = start(cluster, code["Writing a webhook"], "blog", text="Hello")
    assert site["spec"]["theme"] == "light"

    (shown,) = blocks(ROOT / "docs/webhooks.md", "console")
    command, *output = shown.text.splitlines()
    printed = cluster.kubectl(*(word.strip("'") for word in command.split()[2:]))
    assert [line.rstrip() for line in printed.stderr.splitlines()] == output

    change(cluster, site, metadata={"labels": {"example.com/keep": ""}})
    with pytest.raises(ApiError, match="before deleting blog"):
        cluster.client.delete(site)
    change(cluster, site, metadata={"labels": None})
    cluster.client.delete(site)


@scenario("webhooks.md")
def a_shell_is_refused(code, cluster):
    cluster.run(code["Subresources"].setup, restricted=True)
    cluster.kubectl("label", "namespace", cluster.namespace, "tier=prod")
    cluster.kubectl("run", "web", "--image=web")

    eventually(lambda: "Shells are not" in cluster.kubectl("exec", "web", "--", "sh").stderr)


@scenario("conflicts.md")
def equal_dataclasses_are_the_same_handler(code, cluster):
    start(cluster, code["What counts as the same"], "short", text="x" * 80)

    codes = {conflict["code"] for conflict in cluster.conflicts}
    assert codes == {"duplicate-webhook", "shared-webhook-path"}
    with pytest.raises(ApiError, match="over 80 characters"):
        cluster.client.create(Site.new("long", spec={"text": "x" * 81}))


@scenario("testing.md")
def its_tests_pass(code, cluster):
    for name, test in vars(code.all[-1]).items():
        if name.startswith("test_"):
            test(*[cluster for _ in inspect.signature(test).parameters])


@scenario("migrating.md")
def what_kopf_left_is_taken_over(code, cluster):
    module = code["From kopf"]
    left = {"finalizers": [module.KOPF_FINALIZER], "annotations": {module.KOPF_STATE: "{}"}}
    live, stuck = (
        cluster.client.create(Site.new(name, metadata=left, spec={"text": "New"}))
        for name in ("live", "stuck")
    )
    child = ConfigMap.new("live", cluster.namespace, data={"index.html": "Old"})
    set_controller_reference(live, child)
    cluster.client.create(child)
    cluster.client.delete(stuck)

    cluster.run(module.setup, restricted=True)
    cluster.settle()

    (metadata,) = (site["metadata"] for site in cluster.client.list(Site, cluster.namespace))
    assert (metadata["name"], metadata["finalizers"]) == ("live", [module.KOPF_FINALIZER])
    assert "annotations" not in metadata
    assert cluster.client.get(ConfigMap, "live")["data"] == {"index.html": "New"}


@scenario("manifests.md")
def allow_reaches_the_role(code, cluster):
    objects = render(manager_of(code["The role"].setup), watch_namespaces=["a"])

    def resources(kind):
        return [r["resources"][0] for r in of_kind(objects, kind)["shop-system:shop"]["rules"]]

    assert resources("ClusterRole") == ["namespaces", "indices"]
    assert resources("Role") == ["deployments", "deployments/scale"]


@scenario("architecture.md")
def the_detector_finds_timeouts_until_a_run_succeeds(code, cluster):
    script = Script(code["Add a finding"].Timeouts)
    script.run(outcome="timeout")
    assert script.findings() == []

    script.run(outcome="timeout", takes=120)
    (found,) = script.findings()
    assert found["message"] == "Every run of Thing default/a times out."

    script.run()
    assert script.findings() == []


@pytest.mark.parametrize("page", SCENARIOS, ids=name_of)
def test_a_page_s_code_does_what_it_says_and_every_statement_runs(
    page, cluster, monkeypatch, tmp_path
):
    (crd,) = blocks(ROOT / "docs/controllers.md", "yaml")
    (tmp_path / "crd.yaml").write_text(crd.text)
    cluster.apply(tmp_path / "crd.yaml")
    monkeypatch.chdir(ROOT)
    code = Code(page, monkeypatch)

    for check in SCENARIOS[page]:
        check(code, cluster)
        cluster.stop()
        for site in cluster.client.list(Site, cluster.namespace):
            cluster.client.delete(site)
        cluster.reconciles.clear()

    assert not code.unrun, f"No scenario reaches these lines of {name_of(page)}"


@pytest.mark.parametrize(
    "page",
    [
        p
        for p in PAGES
        if p not in (*SCENARIOS, TUTORIAL) and (python_blocks(p) or p == ROOT / "README.md")
    ],
    ids=name_of,
)
def test_any_other_page_s_code_runs_and_its_operators_handle_a_widget(page, cluster, monkeypatch):
    cluster.apply(ROOT / "examples/widget/crd.yaml")
    code = Code(page, monkeypatch)

    assert code.all, f"{name_of(page)} shows no operator"
    setups = dict.fromkeys(module.setup for module in code.all if hasattr(module, "setup"))
    for number, setup in enumerate(setups):
        cluster.run(setup, restricted=True)
        cluster.client.create(Widget.new(f"widget-{number}", spec={"size": 3}))
        cluster.settle()
        cluster.stop()
        assert cluster.reconciles or cluster.admissions
        assert [run["error"] for run in cluster.reconciles if run["error"]] == []


def test_the_tutorial_ends_as_its_example():
    """tests/packaging follows it step by step."""
    example = {
        file.name: re.sub(r"from \.(\w)", r"from \1", file.read_text())
        for file in ROOT.glob("examples/database/[a-z]*.py")
    }
    example["samples/sample.yaml"] = (ROOT / "examples/database/samples.yaml").read_text()
    assert {name: text for _, name, text in tutorial_files()} == example
