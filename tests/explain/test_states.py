"""Every state that `explain/` can give, from a real manager."""

import inspect
from datetime import datetime

import pytest

from controllers_app import actions
from controllers_app.models import AuditEntry, Controller
from pilothouse import (
    Kind,
    Request,
    Requeue,
    RetryError,
    TerminalError,
    Watch,
    any_of,
    generation_changed,
    labels_changed,
)
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.page_fixtures import signed_in
from tests.support.pages import Html, text
from tests.support.things import GROUP, ConfigMap, Secret, Thing, Zone, get_thing

HOLD = "example.com/hold"
ANNOTATE = {"metadata": {"annotations": {"color": "MARKER"}}}
LABEL = {"metadata": {"labels": {"color": "MARKER"}}}


async def with_child(request, client):
    thing = await get_thing(request, client)
    data = {"size": str(thing["spec"]["size"])}
    await client.apply(
        ConfigMap.new(f"{request.name}-child", request.namespace, data=data), owner=thing
    )
    await client.patch_status(thing, {"seen": thing["spec"]["size"]})


def thing(name="a", **fields):
    return Thing.new(name, spec={"size": 1}, **fields)


def test_idle_and_a_question_changes_nothing(live, cluster, client):
    live.run(with_child, owns=[ConfigMap], when=generation_changed)
    client.create(thing())
    cluster.settle()
    runs = len(cluster.reconciles)
    answer = live.reaches("idle")
    assert "passes generation_changed, or to a ConfigMap that it owns" in answer["message"]
    assert (answer["operator"], answer["controller"], answer["next_at"]) == (
        "operator",
        "thing",
        None,
    )
    assert answer["last_run"]["id"] == live.api.rows("reconciles/")[0]["id"]
    cluster.settle()
    assert (
        len(cluster.reconciles),
        AuditEntry.objects.filter(controller__isnull=False).count(),
    ) == (runs, 0)


def test_scheduled(live, cluster, client):
    live.run(lambda request, client: Requeue(after=600))
    client.create(thing())
    answer = live.reaches("scheduled")
    due = datetime.fromisoformat(answer["next_at"]).timestamp()
    assert due == pytest.approx(cluster.reconciles[0]["started_at"] + 600, abs=30)


def test_not_found_says_when_it_went_and_offers_near_names(live, cluster, client):
    live.run(get_thing_only)
    blue, _ = client.create(thing("blue")), client.create(thing("blue-2"))
    cluster.settle()
    never = live.reaches("not-found", "bleu")
    assert (f"{cluster.namespace}/blue" in never["message"], never["since"]) == (True, None)
    client.delete(blue)
    cluster.settle()
    gone = live.reaches("not-found", "blue")
    assert "A run saw its deletion" in gone["message"]
    assert gone["since"]


async def get_thing_only(request, client):
    await get_thing(request, client)


def test_namespace_not_watched(live, cluster, client):
    live.run()
    client.create(Thing.new(cluster.namespace, "default", spec={"size": 1}))
    answer = live.reaches("namespace-not-watched", cluster.namespace, namespace="default")
    assert f"only in {cluster.namespace}, and not in default" in answer["message"]


def test_not_selected_names_the_key_and_a_finalizer_left_behind(live, cluster, client):
    async def hold(request, client):
        await client.add_finalizer(await get_thing(request, client), HOLD)

    live.run(hold, labels={"managed": "yes", "tier": "a"})
    made = client.create(thing(labels={"managed": "yes", "tier": "a"}))
    cluster.settle()
    client.patch(made, {"metadata": {"labels": {"managed": "MARKER"}}})
    answer = live.reaches("not-selected")
    assert "managed=yes,tier=a, and the label managed does not match" in answer["message"]
    assert (HOLD in answer["message"], answer["paths"]) == (True, ["metadata.labels.managed"])
    assert "MARKER" not in str(answer)


def spec_changed(old, new):
    return old["spec"] != new["spec"]


@pytest.mark.parametrize("when", [generation_changed, spec_changed])
def test_filtered_names_the_path_the_writer_and_the_filters_line(live, cluster, client, when):
    live.run(with_child, when=when)
    made = client.create(thing())
    cluster.settle()
    live.reaches("idle")  # its own status write was dropped too, and that explains nothing

    client.patch(made, ANNOTATE)
    client.patch_status(made, {"other": 1})
    cluster.settle()
    answer = live.reaches("filtered")
    assert (answer["paths"], answer["writer"]) == (["metadata.annotations.color"], "test")
    assert f"the filter {when.__name__} (" in answer["message"]
    assert f"registered at {Controller.objects.get().source}" in answer["message"]
    own_line = f"{__file__}:{inspect.getsourcelines(spec_changed)[1]}"
    assert (own_line in answer["message"]) == (when is spec_changed)
    assert "MARKER" not in str(answer)
    assert live.running.thread.snapshot()["findings"] == []

    client.patch(made, {"spec": {"size": 2}})
    live.reaches("idle")


@pytest.mark.parametrize(
    ("when", "patch", "advice"),
    [
        (generation_changed, LABEL, "any_of(generation_changed, labels_changed)"),
        (any_of(labels_changed), ANNOTATE, "any_of(labels_changed, annotations_changed)"),
        (labels_changed, {"spec": {"size": 2}}, "any_of(labels_changed, generation_changed)"),
    ],
)
def test_the_fix_for_a_dropped_change_is_a_filter_that_passes_it(
    live, cluster, client, when, patch, advice
):
    live.run(when=when)
    made = client.create(thing())
    cluster.settle()
    client.patch(made, patch)
    assert advice in live.reaches("filtered")["fix"]


def test_a_failing_object_keeps_its_error_while_it_is_queued_or_paused(live, client, gate):
    def reconcile(request, client):
        if request.name == "a":
            raise TerminalError("no route")
        gate.wait(60)

    live.run(reconcile, workers=1)
    made = client.create(thing())
    live.reaches("given-up")
    client.create(thing("slow"))
    live.reaches("running", "slow")
    client.patch(made, ANNOTATE)
    assert "no route" in live.reaches("queued")["message"]
    actions.pause(Controller.objects.get(), by="ann", reason="a migration")
    assert "no route" in live.reaches("paused")["message"]


def test_an_object_that_another_finalizer_holds_is_terminating(live, cluster, client):
    live.run()
    client.delete(client.create(thing(metadata={"finalizers": [HOLD]})))
    cluster.settle()
    answer = live.reaches("idle")
    assert (answer["health"], HOLD in answer["reasons"][0]["message"]) == ("terminating", True)
    assert answer["message"].endswith("Even so, the object is terminating.")
    page = live.browser.get("/object/", {"kind": "th", "name": "a", "namespace": cluster.namespace})
    assert not Html(page, "answers").all("span", **{"class": "badge tone-ok"})


def test_the_waiting_list_names_the_child_that_was_deleted(live, cluster, client):
    live.run(with_child, owns=[ConfigMap])
    client.create(thing())
    cluster.settle()
    controller = Controller.objects.get()
    actions.pause(controller, by="ann", reason="a migration")
    live.reaches("paused")
    client.delete(client.get(ConfigMap, "a-child"))
    eventually(lambda: "A run has been queued" in live.why()["message"])
    live.report()
    queue = text(live.browser, f"/controllers/{controller.pk}/", "queue")
    assert queue.endswith("/a ConfigMap a-child deleted on resume")
    (waiting,) = live.api.read(f"controllers/{controller.pk}/")["waiting"]
    assert (waiting["reason"], waiting["source_object"]["name"]) == ("deleted", "a-child")


def test_waiting(live):
    live.run(kind=Kind(f"{GROUP}/v1", "Missing"), running=False)
    live.running.wait_detail("Cannot watch")
    assert (
        "Is its CustomResourceDefinition installed"
        in live.reaches("waiting", kind="missings")["message"]
    )


def test_paused_with_and_without_a_run_behind_it(live, cluster, client):
    live.run()
    made = client.create(thing())
    cluster.settle()
    actions.pause(Controller.objects.get(), by="ann", reason="a migration")
    answer = live.reaches("paused")
    assert "No run is queued behind it. ann paused every object: “a migration”" in answer["message"]
    client.patch(made, ANNOTATE)
    assert "A run has been queued behind it" in live.why()["message"]


def test_running_and_queued(live, cluster, client, gate):
    def reconcile(request, client):
        gate.wait(60)

    live.run(reconcile, workers=1)
    for name in "abc":
        client.create(thing(name))
    line = inspect.getsourcelines(reconcile)[1] + 1
    eventually(
        lambda: f"Its code is now at {__file__}:{line}." in live.reaches("running")["message"]
    )
    queued = live.reaches("queued", "c")
    assert (
        f"with 1 ahead of it. The controller has 1 worker, busy with {cluster.namespace}/a"
        in queued["message"]
    )


@pytest.mark.parametrize(
    ("ending", "state", "said"),
    [
        (RetryError("no route", after=600), "backing-off", "It has been waiting for"),
        (Requeue(600, reason="no route"), "scheduled", "It is waiting: no route."),
        (TerminalError("no route"), "given-up", "The first error was: OSError: refused."),
    ],
)
def test_waiting_and_given_up(live, client, ending, state, said):
    endings = [ending, OSError("refused")]

    def reconcile(request, client):
        if isinstance(ending := endings.pop(), Exception):
            raise ending
        return ending

    live.run(reconcile)
    client.create(thing())
    eventually(lambda: said in live.why()["message"])
    answer = live.reaches(state)
    assert "no route" in answer["message"]
    assert bool(answer["next_at"]) == (state != "given-up")


def test_owned_and_not_owned(live, cluster, client):
    live.run(with_child, owns=[ConfigMap])
    made = client.create(thing())
    client.create(ConfigMap.new("stranger"))
    loose = {
        "apiVersion": Thing.api_version,
        "kind": "Thing",
        "name": "a",
        "uid": made["metadata"]["uid"],
    }
    client.create(ConfigMap.new("loose", metadata={"ownerReferences": [loose]}))
    cluster.settle()

    child = live.reaches("owned", "a-child", "cm")
    assert (child["owner"]["name"], child["owner"]["state"]) == ("a", "idle")
    assert child["last_run"] == live.why()["last_run"]
    assert "no owner reference" in live.reaches("not-owned", "stranger", "cm")["message"]
    assert "lacks `controller: true`" in live.reaches("not-owned", "loose", "cm")["message"]

    page = {"namespace": cluster.namespace}
    assert "a-child owned · written" in text(
        live.browser, "/object/", "children", kind="th", name="a", **page
    )
    childs = text(live.browser, "/object/", kind="cm", name="a-child", **page)
    assert f"Written by Thing {cluster.namespace}/a in its runs of thing" in childs
    assert "apply: metadata.ownerReferences, data.size" in childs


def test_a_user_with_only_a_grant_is_told_nothing_of_other_operators(live, cluster, client):
    live.run(owns=[ConfigMap], labels={"team": "ours"})
    zone, unselected = client.create(Zone.new(f"hush-{cluster.namespace}")), thing("hush")
    parent = client.apply(ConfigMap.new("child"), owner=zone)
    client.apply(ConfigMap.new("hush-grandchild"), owner=parent)
    ours = client.create(thing(labels={"team": "ours"}))
    client.apply(ConfigMap.new("our-child"), owner=ours)
    client.apply(ConfigMap.new("sharded"), owner=client.create(unselected))
    client.delete(client.create(thing("held", metadata={"finalizers": ["hush.example.com/x"]})))
    elsewhere = client.create(Thing.new(cluster.namespace, "kube-public", spec={"size": 1}))
    name, here = elsewhere["metadata"]["name"], {"namespace": cluster.namespace}

    def leaks():
        return [
            "hush" in str(live.reaches("not-owned", "child", "cm")),
            "hush" in str(live.reaches("not-owned", "sharded", "cm")),
            "hush" in str(live.reaches("not-selected", "held")),
            "hush-grandchild" in text(live.browser, "/object/", kind="cm", name="child", **here),
            "kube-public" in str(live.why(name, namespace="")),
            live.why("absent", namespace="kube-public")["state"] == "not-found",
        ]

    assert leaks() == [True] * 6
    team = make.grantee(operator="operator")
    live.api, live.browser = Api(team), signed_in(team)
    assert leaks() == [False] * 6
    assert "our-child owned" in text(live.browser, "/object/", kind="th", name="a", **here)


def test_a_child_of_a_kind_that_is_not_watched(live, cluster, client):
    live.run(with_child)
    client.create(thing())
    cluster.settle()
    assert "`owns`" in live.reaches("not-owned", "a-child", "configmap")["fix"]


def test_a_watched_secret_and_no_value_of_it(live, cluster, client):
    def to_things(secret, cache):
        return [Request("a", cluster.namespace)] if secret["metadata"]["name"] == "used" else []

    live.run(watches=[Watch(Secret, to_things, when=lambda old, new: old["data"] != new["data"])])
    client.create(thing())
    used, _ = (
        client.create(Secret.new(n, stringData={"key": "MARKER"})) for n in ("used", "unused")
    )
    cluster.settle()
    answers = [
        live.reaches("owned", "used", "secrets"),
        live.reaches("not-owned", "unused", "secrets"),
    ]
    client.patch(used, ANNOTATE)
    answers.append(live.reaches("filtered", "used", "secrets"))
    assert answers[0]["owner"]["name"] == "a"
    assert not any(value in str(answers) for value in ("MARKER", "TUFSS0VS"))


def test_offline_comes_from_history_and_says_so(live, cluster, client):
    live.run(with_child, owns=[ConfigMap])
    client.create(thing())
    cluster.settle()
    live.report()
    live.stop()
    own, child = live.why(kind="th"), live.why("a-child", "cm")
    assert [(each["state"], each["live"]) for each in (own, child)] == [("offline", False)] * 2
    assert all(
        words in own["message"] for words in ("last heard", "from history", "ended in success")
    )
    assert child["owner"]["name"] == "a"


def test_a_manager_that_does_not_answer_in_time(live, cluster, client, settings):
    live.run(lambda request, client: Requeue(after=600))
    client.create(thing())
    cluster.settle()
    live.loop.stop()
    settings.ANSWER_WAIT = 0.1
    answer = live.why()
    assert (answer["state"], answer["live"]) == ("scheduled", False)
    assert answer["message"].startswith("Its manager did not answer in time.")


def test_an_object_that_never_had_a_run_is_found_by_its_name_alone(live, cluster, client):
    live.run(labels="managed")
    name = cluster.namespace
    client.create(thing(name))
    assert live.reaches("not-selected", name, namespace="")["namespace"] == cluster.namespace
    assert "not-selected" in text(live.browser, live.browser.get("/find/", {"q": name})["Location"])


def test_a_kind_with_no_namespace_takes_none(live, cluster, client):
    live.run(kind=Zone)
    client.create(Zone.new(cluster.namespace, spec={"a": 1}))
    assert live.reaches("idle", cluster.namespace, "ZONES")["namespace"] == ""


def test_a_namesake_that_never_had_a_run_is_not_passed_over(live, cluster, client):
    live.run()
    for namespace in (cluster.namespace, "default"):
        client.create(Thing.new(cluster.namespace, namespace, spec={"size": 1}))
    cluster.settle()
    live.report()
    response = live.api.get("/api/v1/explain/", {"kind": "thing", "name": cluster.namespace})
    assert f"in default and {cluster.namespace}. Say which." in response.json()["detail"]


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ({"api_version": f"{GROUP}/v0 gone"}, "No run is due"),
        ({"namespace": ".."}, "and not in .."),
    ],
)
def test_an_old_version_or_a_bad_namespace_in_a_link_is_answered(
    live, cluster, client, given, says
):
    live.run()
    client.create(thing())
    cluster.settle()
    link = {
        "api_version": Thing.api_version,
        "kind": "Thing",
        "namespace": cluster.namespace,
        "name": "a",
    }
    assert says in text(live.browser, "/object/", "answers", **link | given)
